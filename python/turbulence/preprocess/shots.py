"""Where one shot ends and the next begins."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from turbulence.preprocess.exposure import flicker
from turbulence.preprocess.frame_statistics import FrameStatistics
from turbulence.preprocess.tone import Tone
from turbulence.signal.filters import luma, smooth

_NEIGHBOURS = 8  # on each side, that say how much the scene usually changes
_LEAST, _USUAL, _SURE = 0.2, 4.0, 0.5  # a cut's mismatch is over _LEAST plus _USUAL times that, or over _SURE
_NOISE = 5.0  # frames of this much grain hold little but noise, which never matches


@dataclass(frozen=True)
class Shot:
    positions: list[int]
    """Of its valid frames, in the footage."""
    tone: Tone
    gains: Tensor
    """What to divide each frame by, to take out flicker."""


def _outline(thumbnail: Tensor) -> NDArray[np.float32]:
    """The shapes that shimmer and lighting leave alone, with an rms of 1."""
    grey = luma(thumbnail)[0]
    grey, stride = (grey - grey.mean()).double(), max(round(min(grey.shape) / 40), 1)
    grey = (grey / grey.std().clamp(min=1e-300)).float()
    outline = smooth(grey, 1.2 * stride, stride) - smooth(grey, 5 * stride, stride)
    return (outline / outline.square().mean().sqrt().clamp(min=1e-6)).numpy()


def _mismatch(before: NDArray[np.float32], after: NDArray[np.float32]) -> float:
    """1 less the correlation of two outlines, once the camera has moved by up to a fifth of each side."""
    import cv2

    if not (before.any() or after.any()):
        return 0.0
    middle = tuple(slice(side // 5, side - side // 5) for side in after.shape)
    moved = cv2.matchTemplate(before, after[middle], cv2.TM_CCORR_NORMED).max()
    return 1 - float(max(moved, (before * after).mean()))


def find_shots(statistics: FrameStatistics, valid: Sequence[int]) -> list[Shot]:
    """The shots that the frames at these rising positions make up."""
    outlines = (_outline(statistics.thumbnails[[position]][0]) for position in valid)
    mismatches, cuts = np.array([_mismatch(*pair) for pair in pairwise(outlines)]), [0]
    for index in np.flatnonzero(mismatches > _LEAST).tolist():
        around = mismatches[max(index - _NEIGHBOURS, 0) : index + _NEIGHBOURS + 1]
        limit = _LEAST + _USUAL * np.quantile(around, 0.25, method="lower")
        if statistics.grain[list(valid[index : index + 2])].max() < _NOISE:
            limit = min(limit, _SURE)
        if mismatches[index] > limit:
            cuts.append(index + 1)
    runs = (list(valid[start:stop]) for start, stop in pairwise([*cuts, len(valid)]))
    return [Shot(run, statistics.tone(run), flicker(statistics, run)) for run in runs]
