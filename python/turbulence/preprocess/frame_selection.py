"""Frame selection: which of a still's valid frames are fitted, which are only stacked, and which are too soft."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from turbulence.errors import InputError
from turbulence.preprocess.bad_frames import BadFrameSettings


@dataclass(frozen=True)
class SelectionSettings:
    keep: float | None = None
    """The share of the valid frames to use, the sharpest first. None is `usual_keep`, but at least `plenty` frames."""
    usual_keep: float = 0.5
    plenty: int = 64
    fitted: int = 24
    """The most frames that are held and fitted. A fitted frame costs many times as much as a stacked one."""
    pool: bool = True
    """Whether frames beyond the fitted ones are stacked."""
    typical: int = 24
    """The frames that the blur is estimated from, if the fitted ones were picked for their sharpness."""
    bad_frames: BadFrameSettings = field(default_factory=BadFrameSettings)

    def __post_init__(self) -> None:
        if self.keep is not None and not 0 < self.keep <= 1:
            raise InputError(f"keep must be a share above 0 and at most 1, got {self.keep}")

    def count_used(self, valid: int) -> int:
        share, fewest = (self.usual_keep, self.plenty) if self.keep is None else (self.keep, 2)
        return min(max(math.ceil(round(share * valid, 6)), fewest), valid, valid if self.pool else self.fitted)


def select_frames(valid: Sequence[int], sharpness: Tensor, settings: SelectionSettings) -> tuple[list[int], list[int]]:
    """The rising positions of the frames to fit, and of the others to stack.

    The fitted ones are the sharpest of successive stretches, since neighbours in time share their air, their view and
    whatever is crossing it.
    """
    score = sharpness.tolist().__getitem__
    used = sorted(sorted(valid, key=score, reverse=True)[: settings.count_used(len(valid))])
    fitted = [max(stretch.tolist(), key=score) for stretch in np.array_split(used, min(settings.fitted, len(used)))]
    return fitted, sorted(set(used) - set(fitted))


def typical_frames(valid: Sequence[int], fitted: Sequence[int], settings: SelectionSettings) -> list[int]:
    """Frames spread evenly over the valid ones, or none if the fitted ones are nearly all of them.

    The estimator reads the blur from how it varies, and among lucky frames it varies too little.
    """
    if len(valid) <= 1.25 * len(fitted):
        return []
    stretches = np.array_split(valid, min(max(settings.typical, 2), len(valid)))
    return [int(stretch[len(stretch) // 2]) for stretch in stretches]
