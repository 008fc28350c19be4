"""What is wrong with footage of a still scene besides the air: bad frames, camera motion and changing exposure."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from turbulence.preprocess.bad_frames import BadFrameSettings, bad_still_frames
from turbulence.preprocess.exposure import exposures
from turbulence.preprocess.frame_statistics import FrameStatistics
from turbulence.preprocess.key_frame import KeyFrameMatch, compare_frames
from turbulence.preprocess.view import views_with_target


def _occluded(match: KeyFrameMatch, valid: list[int], limit: float) -> list[int]:
    """The valid frames in which something else shows, unless they are most."""
    usual = match.local[valid].median(0).values
    worst = (match.local[valid] / (usual + usual.mean() + 1e-12)).amax(1)
    return torch.tensor(valid)[worst > max(limit, 2 * worst.median().item())].tolist()


@dataclass(frozen=True)
class Conditions:
    """The tensors have a row for every position, which means nothing for a frame that is not valid."""

    valid: list[int]
    bad: dict[int, str]
    shift: Tensor  # (T, 2): the flow, in pixels, that lays a frame on the result's view
    gain: Tensor  # (T, C): a frame is `gain` times what the mean exposure would give, plus `offset`
    offset: Tensor
    occluded: list[int]
    views: Tensor  # (2, 2): the least and the greatest shift of a view that keeps a lone target whole

    @classmethod
    def of(cls, statistics: FrameStatistics, settings: BadFrameSettings) -> Self:
        match, key = compare_frames(statistics)
        bad = bad_still_frames(statistics, match, key, settings)
        valid = [position for position in range(len(statistics)) if position not in bad]
        gain, offset = torch.ones_like(match.mean), torch.zeros_like(match.mean)
        gain[valid], offset[valid] = exposures(match[torch.tensor(valid)])
        shift = match.shift * statistics.cell
        occluded, views = _occluded(match, valid, settings.occluded), views_with_target(statistics, valid, shift)
        return cls(valid, {}, shift, gain, offset, occluded, views).without(bad)

    def without(self, bad: dict[int, str]) -> Self:
        """The same, about the mean view and exposure of the other frames."""
        valid = [position for position in self.valid if position not in bad]
        gain = self.gain / self.gain[valid].mean(0)
        view, offset = self.shift[valid].mean(0).clamp(*self.views), self.offset - gain * self.offset[valid].mean(0)
        return type(self)(valid, self.bad | bad, self.shift - view, gain, offset, self.occluded, self.views - view)

    def seen_from(self, position: int) -> Self:
        """The same, about that frame's view."""
        return replace(self, shift=self.shift - self.shift[position], views=torch.zeros(2, 2))

    @property
    def flickers(self) -> bool:
        return bool((self.gain[self.valid] != 1).any())
