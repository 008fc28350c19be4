"""Candidates for each frame's tilt, from "nothing really moves" to "all of this motion is real", and their features.

Tilt comes and goes, and real motion goes on. So each candidate is what is left after a trend over some span of time.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from turbkern import warp
from turbulence.fusion.background import Background
from turbulence.motion.camera import as_flow, points, to_shaky, with_plain_drift
from turbulence.motion.tracks import Tracks, invert
from turbulence.motion.turbulence_mask import detail_weight
from turbulence.signal.filters import smooth
from turbulence.signal.trends import over_time, trend_matrix

# The fusion network was trained with all of these. Trends are a span in frames and a degree.
_OF_CAMERA = ((math.inf, 0), (math.inf, 1), (8, 2), (3, 2), (1.2, 1))
_OF_BACKGROUND = ((8, 1), (3, 1))
_OF_TRACKS = ((8, 1), (4, 1), (4, 2), (2, 1), (1, 1))
_REACH = 14  # frames that a track is followed for
_MOST_TILT = 16.0  # pixels; a candidate of more is real motion
_FLOOR = 0.003  # square pixels; smaller flows all give one feature
_MOST_NODES = 45**2  # the largest film that the fusion network has seen

CAMERA_CANDIDATES = len(_OF_CAMERA) + 1
LOCAL_CANDIDATES = len(_OF_BACKGROUND) + len(_OF_TRACKS) + 3
PLACE_FEATURES = 4 * LOCAL_CANDIDATES + 5
CLIP_FEATURES = 4 * CAMERA_CANDIDATES + PLACE_FEATURES + 10


@dataclass(frozen=True)
class TiltCandidates:
    camera: Tensor  # (T, CAMERA_CANDIDATES, 2, 3): the tilt that the whole frame shares, as an affine flow
    local: Tensor  # (T, LOCAL_CANDIDATES, 2, h, w): the rest. The first is the background's; the last is 0
    to_view: Tensor  # (T, 3, 3): from a frame to its view of the background
    place_features: Tensor  # (T, PLACE_FEATURES, h, w)
    clip_features: Tensor  # (CLIP_FEATURES,)


def _log_square(flow: Tensor) -> Tensor:
    return torch.log(flow.square().sum(-3) + _FLOOR)


def _shakes(camera: Tensor, paths: list[Tensor], corners: Tensor) -> Tensor:
    """A candidate that would move the frames further than any tilt does gives way to the next."""
    maps = [torch.eye(3).to(camera).expand_as(camera)]
    for path in reversed(paths):
        candidate = to_shaky(camera, path)
        maps.append(torch.where(as_flow(candidate, corners).abs().max() < 2 * _MOST_TILT, candidate, maps[-1]))
    return torch.stack(maps[::-1], 1)


def _camera_candidates(camera: Tensor, at: Tensor) -> tuple[Tensor, Tensor]:
    """The candidates, and features from the plain trends."""
    corners = at[:, :: max(at.shape[1] - 1, 1), :: max(at.shape[2] - 1, 1)]
    paths = [over_time(trend_matrix(len(camera), *span), camera) for span in _OF_CAMERA]
    flows = as_flow(_shakes(camera, paths, corners), corners)
    shift = flows.mean((3, 4), keepdim=True)
    parts = torch.stack([shift.expand_as(flows), flows - shift])
    sizes = torch.cat([parts, parts - parts.roll(1, 2)]).square().mean((1, 3, 4, 5))
    paths[0] = with_plain_drift(camera, paths[0], paths[1], at.mean((1, 2)))
    candidates = _shakes(camera, paths, corners)
    return candidates[:, :, :2] - torch.eye(2, 3).to(camera), torch.log(sizes + _FLOOR).flatten()


def _along_tracks(tracks: Tracks, camera: Tensor, at: Tensor) -> Tensor:
    count = len(camera)
    trends = torch.stack([trend_matrix(count, *span, _REACH) for span in _OF_TRACKS]).to(camera)
    settle = -as_flow(torch.einsum("kts,sij->tkij", trends, camera) @ camera.inverse()[:, None], at)
    for lag, chosen, flow, _ in tracks.chains(_REACH):
        settle[chosen].addcmul_(trends.diagonal(lag, 1, 2).T[..., None, None, None], flow[:, None])
    return invert(settle.flatten(0, 1).clamp(-_MOST_TILT, _MOST_TILT), tracks.nodes).view_as(settle)


def _tilt_features(tilt: Tensor, trust: Tensor) -> Tensor:
    """How much of the background's tilt lasts over time, and over distance."""

    def size(field: Tensor, weight: Tensor = trust) -> Tensor:
        return torch.log((field.square() * weight).sum() / (weight.sum() + 1e-9) + _FLOOR)

    over_frames = [size(tilt - tilt.roll(lag, 0), trust * trust.roll(lag, 0)) for lag in (1, 2, 5)]
    return torch.stack([size(tilt), *over_frames, *(size(tilt - smooth(tilt, sigma)) for sigma in (1.5, 5))])


def tilt_candidates(
    tracks: Tracks, camera: Tensor, background: Background, detail: Tensor, turbulent: Tensor
) -> TiltCandidates:
    """`detail` (T, 1, h, w) is the frames' squared slope. The clip's features come from the `turbulent` places."""
    nodes, mosaic, count = tracks.nodes, background.mosaic, len(camera)
    at, to_view = points(nodes.shape, nodes.spacing, camera.device), mosaic.to_frame.inverse()
    unit = detail.mean() + 1e-12
    seen = background.nodes.mean(background.weights)
    support = mosaic.cut(mosaic.total(seen, nodes.spacing), seen.shape[-2:], nodes.spacing)
    persistence = mosaic.mean(background.shown, (seen > 1e-4) + 1e-3, nodes.spacing)
    in_views = torch.cat([background.tilt, background.shown, support, persistence], 1)
    in_frames = warp(in_views, as_flow(to_view, at) / nodes.spacing, mode="bilinear", padding_mode="border")
    still, shown, support, persistence = in_frames.split([2, 1, 1, 1], 1)

    trust = shown**2 * detail / (detail + unit) + 1e-4
    drifting = [still - over_time(trend_matrix(count, *span), still) for span in _OF_BACKGROUND]
    from_around = smooth(still * trust, 4) / smooth(trust, 4)
    local = torch.stack([still, from_around, *drifting], 1)
    local = torch.cat([local, _along_tracks(tracks, camera, at), torch.zeros_like(local[:, :1])], 1)

    apart = _log_square(local[:, 1:] - local[:, :1])
    lasting = over_time(trend_matrix(count, 3, 0), apart)
    near_end = torch.arange(count).to(camera).minimum(torch.arange(count).to(camera).flip(0)).view(-1, 1, 1, 1)
    place_features = torch.cat(
        [
            _log_square(local[:, :-1]),
            _log_square(local[:, 2:] - local[:, 1:-1]),
            apart,
            lasting,
            shown,
            smooth(shown, 3),
            persistence,
            torch.log(support + 0.1),
            torch.log(detail / unit + 1e-3),
            torch.log(smooth(detail, 3) / unit + 1e-3),
            torch.log(smooth(trust, 4)),
            over_time(trend_matrix(count, 2, 0), shown),
            (1 / (1 + near_end)).expand_as(shown),
            _log_square(over_time(trend_matrix(count, 3, 0), local[:, 4] - still))[:, None],
        ],
        1,
    )
    weight = detail_weight(detail) * turbulent
    camera_candidates, camera_features = _camera_candidates(camera, at)
    clip_features = [
        camera_features,
        (place_features * weight).sum((0, 2, 3)) / weight.sum(),
        _tilt_features(still, trust * turbulent),
        torch.log(background.usual / torch.stack([unit, torch.ones_like(unit)])),
        camera.new_tensor([count, min(math.prod(nodes.shape), _MOST_NODES)]).log(),
    ]
    return TiltCandidates(camera_candidates, local, to_view, place_features, torch.cat(clip_features))
