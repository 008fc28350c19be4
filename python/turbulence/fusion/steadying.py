"""Frames without their shimmer: each is the mean of what the frames around it show of the same things."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from turbulence.fusion.background import Background, find_background
from turbulence.fusion.neighbours import Neighbours, align_neighbours, through_view
from turbulence.fusion.network import FusionWeights, trained_network
from turbulence.fusion.stacking import fine_variance
from turbulence.fusion.tilt_candidates import TiltCandidates, tilt_candidates
from turbulence.motion.camera import follow_camera, points
from turbulence.motion.registration import RegistrationSettings
from turbulence.motion.tracks import Tracks, follow
from turbulence.motion.turbulence_mask import MaskSettings, TurbulenceMask
from turbulence.optics.resampling import displace
from turbulence.progress import Advance
from turbulence.signal.colour import to_opponent
from turbulence.signal.filters import Nodes, luma, smooth, squared_slope


@dataclass(frozen=True)
class SteadySettings:
    """The numbers that shape the fusion network's features are not here, since it would have to be trained again."""

    resolve: float = 1.5
    """How firmly the fusion network picks one account of the camera's motion. Less leaves half of a jitter."""
    caution: float = 0.7
    """How far the result falls back to its frames where tilt can't be told from real motion."""
    caution_reach: float = 2.0
    """Nodes over which that fades in."""
    blur_power: float = 0.75
    """A steadied frame is deconvolved with the background's MTF to this power. More is sharper, and flickers more."""
    mask: MaskSettings = field(default_factory=MaskSettings)


@dataclass(frozen=True)
class Steadied:
    frames: Tensor  # (T, C, H, W)
    noise: Tensor  # (T, C, H, W): the variance of `frames` in opponent colours
    tilt: Tensor  # (T, 2, h, w): what was taken out
    nodes: Nodes
    ambiguity: Tensor  # (T, 1, h, w): 1 where tilt couldn't be told from real motion, so that nothing was moved


@dataclass(frozen=True)
class SceneMotion:
    tracks: Tracks
    mask: TurbulenceMask
    background: Background
    candidates: TiltCandidates
    detail: Tensor  # (T, 1, h, w): the frames' squared slope

    @property
    def unit(self) -> Tensor:
        return self.detail.mean() + 1e-12


def analyse_motion(
    frames: Tensor, settings: RegistrationSettings, mask_settings: MaskSettings | None = None
) -> SceneMotion:
    nodes = Nodes(frames.shape[-2:], settings.spacing)
    detail = nodes.mean(squared_slope(luma(frames), 1))[:, None]
    tracks = Tracks.of(frames, nodes)
    camera = follow_camera(tracks, detail)
    mask = TurbulenceMask.of(tracks, camera, detail, mask_settings or MaskSettings())
    background = find_background(frames, camera, mask.turbulent, settings)
    candidates = tilt_candidates(tracks, camera, background, detail, mask.turbulent)
    return SceneMotion(tracks, mask, background, candidates, detail)


def weigh_neighbours(
    frames: Tensor, motion: SceneMotion, chosen: Sequence[int], resolve: float = 0
) -> Iterator[tuple[Neighbours, FusionWeights]]:
    """For each chosen frame, its neighbours and what the fusion network makes of them."""
    candidates, network = motion.candidates, trained_network(frames.device)
    aligned = align_neighbours(frames, motion.tracks, motion.background, candidates, motion.unit, chosen)
    for index, seen in zip(chosen, aligned, strict=True):
        features = candidates.clip_features, candidates.place_features[index], seen.features, seen.present
        yield seen, network(*(each[None] for each in features), resolve)


def fuse(
    weights: FusionWeights,
    camera: Tensor,
    local: Tensor,
    to_view: Tensor,
    pictures: Tensor,
    background: Tensor,
    nodes: Nodes,
) -> tuple[Tensor, Tensor, Tensor]:
    """Steady frames, their tilts and their log noise, from N frames' parts of `TiltCandidates` and `Neighbours`."""
    at = points(nodes.shape, nodes.spacing, local.device)
    centre = at.mean((1, 2))
    shared = torch.tensordot(torch.einsum("ng,ngij->nij", weights.strain, camera), at, dims=1)
    shared = shared + torch.einsum("ng,ngi->ni", weights.shift - weights.strain, camera @ centre)[..., None, None]
    really_moved = (weights.local[:, :, None] * local).sum(1) - local[:, 0]
    placed = shared + follow(really_moved, shared, nodes)
    tilt = placed + follow(local[:, 0], placed, nodes)

    tracked = weights.neighbours[:, 1:] + 1e-6
    mean = (nodes.spread(tracked / tracked.sum(1, keepdim=True))[:, :, None] * pictures).sum(1)
    share, log_noise = follow(torch.cat([weights.neighbours[:, :1], weights.log_noise], 1), tilt, nodes).split(1, 1)
    behind = displace(background, nodes.spread(through_view(to_view, placed, nodes.spacing)))
    return displace(mean, nodes.spread(tilt)).lerp(behind, nodes.spread(share)), tilt, log_noise


def noise_by_channel(background: Background) -> Tensor:
    """Each opponent colour's noise variance, relative to that of the mean of the channels: (C, 1, 1)."""
    some = slice(None, None, 1 + len(background.registered) // 6)
    pictures = background.mosaic.cut(background.picture, background.mosaic.size)[some]
    deviations = (background.registered[some] - pictures) * background.weights[some]
    variance = fine_variance(to_opponent(deviations)).mean((1, 2), keepdim=True) + 1e-20
    return len(variance) * variance / variance[0]


def steady(
    frames: Tensor,
    motion: SceneMotion,
    settings: SteadySettings,
    advance: Advance = lambda share: None,
    chosen: Sequence[int] | None = None,
) -> Steadied:
    """For (T, C, H, W) frames of one shot, or for the `chosen` ones of them."""
    chosen = chosen or range(len(frames))
    candidates, nodes, parts = motion.candidates, motion.tracks.nodes, []
    for index, (seen, weights) in zip(chosen, weigh_neighbours(frames, motion, chosen, settings.resolve), strict=True):
        one = slice(index, index + 1)
        tilts = candidates.camera[one], candidates.local[one], candidates.to_view[one]
        done = fuse(weights, *tilts, seen.pictures[None], seen.background[None], nodes)
        parts.append((*done, weights.local[:, -1:]))
        advance(1 / len(chosen))
    steadied, tilt, log_noise, unmoved = map(torch.cat, zip(*parts, strict=True))
    noise = nodes.spread(log_noise).exp() * (motion.unit * noise_by_channel(motion.background))
    ambiguity = smooth(unmoved, settings.caution_reach) * torch.exp(-tilt.square().sum(1, keepdim=True) / 2)
    return Steadied(steadied, noise, tilt, nodes, ambiguity)
