"""Frames without their shimmer: each is the mean of what the frames around it show of the same things."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from turbulence.convrt.background import Background, find_background
from turbulence.convrt.camera import follow_camera, points
from turbulence.convrt.guesses import Guesses, guess_tilts
from turbulence.convrt.judge import Verdict, trained_judge
from turbulence.convrt.tracks import Tracks, follow
from turbulence.convrt.unrest import Unrest, UnrestSettings
from turbulence.convrt.witnesses import Witnesses, call_witnesses, through_view
from turbulence.fitting.colour import to_opponent
from turbulence.fitting.filters import Nodes, luma, smooth, squared_slope
from turbulence.fitting.registration import RegistrationSettings
from turbulence.fitting.stacking import fine_variance
from turbulence.optics.resampling import displace
from turbulence.progress import Advance


@dataclass(frozen=True)
class SteadySettings:
    """The other numbers of this package shape the judge's clues, so it would have to be trained again for them."""

    resolve: float = 1.5
    """How firmly the judge picks one account of the camera's motion. Less leaves half of a jitter."""
    caution: float = 0.7
    """How far the result falls back to its frames where tilt can't be told from real motion."""
    caution_reach: float = 2.0
    """Nodes over which that fades in."""
    unrest: UnrestSettings = field(default_factory=UnrestSettings)


@dataclass(frozen=True)
class Steadied:
    frames: Tensor  # (T, C, H, W)
    noise: Tensor  # (T, C, H, W): the variance of `frames` in opponent colours
    tilt: Tensor  # (T, 2, h, w): what was taken out
    nodes: Nodes
    doubt: Tensor  # (T, 1, h, w): 1 where tilt couldn't be told from real motion, so that nothing was moved


@dataclass(frozen=True)
class Motion:
    tracks: Tracks
    unrest: Unrest
    background: Background
    guesses: Guesses
    detail: Tensor  # (T, 1, h, w): the frames' squared slope

    @property
    def unit(self) -> Tensor:
        return self.detail.mean() + 1e-12


def study_motion(
    frames: Tensor, settings: RegistrationSettings, unrest_settings: UnrestSettings | None = None
) -> Motion:
    nodes = Nodes(frames.shape[-2:], settings.spacing)
    detail = nodes.mean(squared_slope(luma(frames), 1))[:, None]
    tracks = Tracks.of(frames, nodes)
    camera = follow_camera(tracks, detail)
    unrest = Unrest.of(tracks, camera, detail, unrest_settings or UnrestSettings())
    background = find_background(frames, camera, unrest.heeded, settings)
    return Motion(tracks, unrest, background, guess_tilts(tracks, camera, background, detail, unrest.heeded), detail)


def hearings(
    frames: Tensor, motion: Motion, chosen: Sequence[int], resolve: float = 0
) -> Iterator[tuple[Witnesses, Verdict]]:
    """For each chosen frame, its witnesses and what the judge makes of them."""
    guesses, judge = motion.guesses, trained_judge(frames.device)
    called = call_witnesses(frames, motion.tracks, motion.background, guesses, motion.unit, chosen)
    for index, seen in zip(chosen, called, strict=True):
        clues = guesses.clip_clues, guesses.place_clues[index], seen.clues, seen.present
        yield seen, judge(*(each[None] for each in clues), resolve)


def carry_out(
    verdict: Verdict, camera: Tensor, local: Tensor, to_view: Tensor, pictures: Tensor, background: Tensor, nodes: Nodes
) -> tuple[Tensor, Tensor, Tensor]:
    """Steady frames, their tilts and their log noise, from N frames' parts of `Guesses` and `Witnesses`."""
    at = points(nodes.shape, nodes.spacing, local.device)
    centre = at.mean((1, 2))
    shared = torch.tensordot(torch.einsum("ng,ngij->nij", verdict.strain, camera), at, dims=1)
    shared = shared + torch.einsum("ng,ngi->ni", verdict.shift - verdict.strain, camera @ centre)[..., None, None]
    really_moved = (verdict.local[:, :, None] * local).sum(1) - local[:, 0]
    placed = shared + follow(really_moved, shared, nodes)
    tilt = placed + follow(local[:, 0], placed, nodes)

    tracked = verdict.witnesses[:, 1:] + 1e-6
    mean = (nodes.spread(tracked / tracked.sum(1, keepdim=True))[:, :, None] * pictures).sum(1)
    share, log_noise = follow(torch.cat([verdict.witnesses[:, :1], verdict.log_noise], 1), tilt, nodes).split(1, 1)
    behind = displace(background, nodes.spread(through_view(to_view, placed, nodes.spacing)))
    return displace(mean, nodes.spread(tilt)).lerp(behind, nodes.spread(share)), tilt, log_noise


def noise_by_channel(background: Background) -> Tensor:
    """Each opponent colour's noise variance, relative to that of the mean of the channels: (C, 1, 1)."""
    some = slice(None, None, 1 + len(background.registered) // 6)
    pictures = background.views.cut(background.picture, background.views.size)[some]
    deviations = (background.registered[some] - pictures) * background.weights[some]
    variance = fine_variance(to_opponent(deviations)).mean((1, 2), keepdim=True) + 1e-20
    return len(variance) * variance / variance[0]


def steady(frames: Tensor, motion: Motion, settings: SteadySettings, advance: Advance = lambda share: None) -> Steadied:
    """For (T, C, H, W) frames of one shot."""
    guesses, nodes, parts = motion.guesses, motion.tracks.nodes, []
    for index, (seen, verdict) in enumerate(hearings(frames, motion, range(len(frames)), settings.resolve)):
        one = slice(index, index + 1)
        tilts = guesses.camera[one], guesses.local[one], guesses.to_view[one]
        done = carry_out(verdict, *tilts, seen.pictures[None], seen.background[None], nodes)
        parts.append((*done, verdict.local[:, -1:]))
        advance(1 / len(frames))
    steadied, tilt, log_noise, unmoved = map(torch.cat, zip(*parts, strict=True))
    noise = nodes.spread(log_noise).exp() * (motion.unit * noise_by_channel(motion.background))
    doubt = smooth(unmoved, settings.caution_reach) * torch.exp(-tilt.square().sum(1, keepdim=True) / 2)
    return Steadied(steadied, noise, tilt, nodes, doubt)
