"""What is wrong with footage besides the air: ruined frames, changing exposure, hot pixels and letterbox bars."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from turbulence.pixels import as_float
from turbulence.survey.selection import SMALLEST_SIDE, Footage

_THUMBNAIL = 12
_EXPOSURE_RANGE = 2.5  # a frame this many times darker or brighter than the median is ruined


def _against_median(frames: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each frame's exposure, its thumbnail's rms difference from the median one with that exposure taken out and
    without, and the median one's contrast."""
    thumbnails = torch.stack([F.adaptive_avg_pool2d(as_float(frame), _THUMBNAIL).mean(0).flatten() for frame in frames])
    thumbnails = thumbnails.double()
    median = thumbnails.median(0).values
    exposure = (
        thumbnails.mean(1) / median.mean()
        if median.min() >= 0 and median.mean() > 0
        else thumbnails.new_ones(len(frames))
    )
    levelled, as_shot = ((one - median).square().mean(1).sqrt() for one in (thumbnails / exposure[:, None], thumbnails))
    return exposure, levelled.nan_to_num(torch.inf), as_shot, median.std()


def drop_ruined_frames(footage: Footage) -> Footage:
    """Without the few frames that are black, washed out, torn or of something else."""
    exposure, mismatch, _, contrast = _against_median(footage.frames)
    sound = (exposure.log().abs() < exposure.new_tensor(_EXPOSURE_RANGE).log()) & (
        mismatch <= 5 * mismatch.median() + 0.2 * contrast
    )
    kept = sound.nonzero()[:, 0].tolist()
    if len(kept) == len(sound) or len(kept) <= len(sound) / 2:  # with no majority there is nothing to judge by
        return footage
    frames = torch.stack([footage.frames[index] for index in kept])
    return replace(footage, frames=frames, indices=[footage.indices[index] for index in kept])


def exposures(frames: Tensor) -> Tensor:
    """Each frame's exposure (T, 1, 1, 1), with a mean of 1; all 1 unless it explains how the frames differ."""
    exposure, levelled, as_shot, _ = _against_median(frames)
    if not levelled.mean() < 0.7 * as_shot.mean():
        exposure = torch.ones_like(exposure)
    return (exposure / exposure.mean()).float().view(-1, 1, 1, 1)


def _neighbours(picture: Tensor) -> Tensor:
    """(C, H, W) -> (8, C, H, W)."""
    _, height, width = picture.shape
    padded = F.pad(picture, (1, 1, 1, 1), mode="reflect")
    return torch.stack(
        [padded[:, y : y + height, x : x + width] for y in range(3) for x in range(3) if (y, x) != (1, 1)]
    )


def mend_stuck_pixels(frames: Tensor) -> Tensor:
    """Fill in, in place, the pixels of (T, C, H, W) frames in [0, 1] that stand alone in their mean.

    No lens puts all of a point's light in one pixel. Left in, they would pass for proof that there is no blur.
    """
    mean = frames.mean(0)
    low, high = _neighbours(mean).aminmax(dim=0)
    stuck = torch.maximum(mean - high, low - mean) > 2 * (high - low) + 0.05
    if stuck.any():
        for frame in frames:
            frame[stuck] = _neighbours(frame)[:, stuck].mean(0)
    return frames


def _bar_width(low: Tensor, high: Tensor, span: float) -> int:
    """How many of the first rows are one unchanging colour that ends abruptly, as a dark sky does not.

    `low` and `high` are each pixel's extremes over the frames, (C, H, W).
    """
    plain = (high.amax(2).cummax(1).values - low.amin(2).cummin(1).values).amax(0) <= 0.01 * span
    width = int(plain.sum())
    if not 0 < width <= (len(plain) - SMALLEST_SIDE) / 2:
        return 0
    return width if (low[:, width + 1] - low[:, 0]).abs().mean() > 0.05 * span else 0


def picture_area(frames: Tensor, span: float) -> tuple[slice, slice]:
    """The rows and columns inside any letterbox bars. `span` is the footage's range of values."""
    low = high = as_float(frames[0])
    for frame in map(as_float, frames[1:]):
        low, high = low.minimum(frame), high.maximum(frame)
    rows, columns = (
        slice(_bar_width(a, b, span), a.shape[1] - _bar_width(a.flip(1), b.flip(1), span))
        for a, b in ((low, high), (low.mT, high.mT))
    )
    return rows, columns
