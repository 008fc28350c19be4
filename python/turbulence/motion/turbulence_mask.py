"""The turbulence mask. Shimmer may fill only a part of the picture, such as what is far off; the rest is rigid."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from turbulence.motion.camera import as_flow, points
from turbulence.motion.tracks import Tracks
from turbulence.signal.filters import smooth
from turbulence.signal.trends import over_time, trend_matrix


@dataclass(frozen=True)
class MaskSettings:
    lag: int = 2
    """Frames over which the tracks' bending is measured. More sees slower air, and more noise."""
    scale: float = 2.0
    """Nodes within which they must bend."""
    frames: float = 4.0
    nodes: float = 3.0
    """How far around a place it is averaged."""
    rigid: float = 0.035
    """Pixels of bending that noise alone may cause."""
    shimmering: float = 0.07
    """Pixels that it doesn't."""
    travel: float = 2.0
    """What travels this many times as far as it swerves is really moving. Fast shimmer has 1, and walkers 3 or more."""
    least_travel: float = 0.3
    """Pixels that it must travel, since slow air hardly swerves either."""
    shares: tuple[float, float] = (0.2, 0.08)
    """Of the edges, how many must be rigid and how many must shimmer, for the picture to have two parts."""
    still: float = 0.11
    """Pixels of tilt under which a rigid place is calm. Air may also move a place without bending it."""


def detail_weight(detail: Tensor) -> Tensor:
    """How far the motion at a place with that squared slope can be believed. It levels off at strong edges."""
    return detail / (detail + detail.mean() + 1e-12) + 1e-4


def _typical(flows: Tensor, weight: Tensor, settings: MaskSettings) -> Tensor:
    """The geometric mean length of (T, 2, h, w) flows around each place, which a few large ones hardly sway."""
    sums = torch.cat([weight * (flows.norm(dim=1, keepdim=True) + 0.002).log(), weight], 1)
    sums = over_time(trend_matrix(len(sums), settings.frames, 0), smooth(sums, settings.nodes))
    logs, weights = (sums + 0.05 * sums.mean((0, 2, 3), keepdim=True)).split(1, 1)  # flat places follow the rest
    return (logs / weights).exp()


@dataclass(frozen=True)
class TurbulenceMask:
    """All are at the nodes of each frame: (T, 1, h, w)."""

    bending: Tensor  # over what noise may cause
    turbulent: (
        Tensor  # 1 at the places that tell what is usual. Beside a rigid part, shimmer would pass for real motion
    )
    moving: Tensor  # True at what travels beside a rigid part. Air that spares a part must shimmer to be believed
    settings: MaskSettings

    @classmethod
    def of(cls, tracks: Tracks, camera: Tensor, detail: Tensor, settings: MaskSettings) -> Self:
        count, at = len(detail), points(tracks.nodes.shape, tracks.nodes.spacing, detail.device)
        if not (lag := min(settings.lag, (count - 1) // 2)):
            return cls(torch.ones_like(detail), torch.ones_like(detail), detail < 0, settings)
        on, back = (flow for each, _, flow, _ in tracks.chains(lag) if abs(each) == lag)
        weight, from_frames = detail_weight(detail)[lag:-lag], camera[lag:-lag].inverse()
        on = on[lag:] - as_flow(camera[2 * lag :] @ from_frames, at)
        back = back[:-lag] - as_flow(camera[: -2 * lag] @ from_frames, at)
        swerve = (on + back) / 3**0.5  # so it is as large as the travel, if each frame has a tilt of its own
        bend = swerve - smooth(swerve * weight, settings.scale) / smooth(weight, settings.scale)
        bending, swerving, travel = (_typical(flows, weight, settings) for flows in (bend, swerve, on - back))

        travels = travel > settings.travel * swerving
        shimmering = (bending > settings.shimmering) & ~travels
        shares = (torch.stack([bending < settings.rigid, shimmering]) * weight).flatten(1).sum(1) / weight.sum()
        has_rigid, has_shimmer = shares >= shares.new_tensor(settings.shares)
        turbulent, moving = (
            shimmering | ~(has_rigid & has_shimmer),
            has_rigid & travels & (travel > settings.least_travel),
        )
        nearest = (torch.arange(count, device=detail.device) - lag).clamp(0, len(bend) - 1)
        return cls(bending[nearest] / settings.rigid, turbulent[nearest].float(), moving[nearest], settings)

    def calm(self, tilt: Tensor, detail: Tensor) -> Tensor:
        """1 at the places that no air lies in front of, falling to 0."""
        excess = self.bending.maximum(_typical(tilt, detail_weight(detail), self.settings) / self.settings.still)
        return (3 * (1 - excess)).clamp(0, 1)
