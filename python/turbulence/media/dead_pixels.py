"""Pixels that hold no value. Where most frames have as many, they are the sensor's, and are filled in."""

import statistics
from collections.abc import Iterable

import numpy as np

_MOST = 0.25  # of a frame
_STRAY = 0.01  # of a frame, beyond the usual share


def usual_share(holes: Iterable[np.ndarray]) -> float:
    """From the masks of a few frames."""
    return statistics.median_low([share for mask in holes if mask.size and (share := mask.mean()) <= _MOST] or [0])


def are_dead(holes: np.ndarray, usual: float) -> bool:
    """Rather than damage to this frame."""
    return usual > 0 and holes.mean() <= usual + _STRAY


def fill(picture: np.ndarray, holes: np.ndarray, period: int = 1) -> np.ndarray:
    """Each hole of an (H, W[, C]) picture gets the mean of the nearest known pixels. A mosaic's `period` is 2.

    >>> fill(np.array([[1, np.nan, 4]]), np.array([[False, True, False]])).tolist()
    [[1.0, 2.5, 4.0]]
    """
    import cv2

    filled = np.where(holes, 0, picture)
    planes, masks = np.atleast_3d(filled), np.atleast_3d(holes)
    for y, x, channel in np.ndindex(period, period, planes.shape[2]):
        plane, missing = planes[y::period, x::period, channel], masks[y::period, x::period, channel]
        values, known, side = plane.astype(np.float64), (~missing).astype(np.float64), 3
        while missing.any() and known.any():
            total, count = (
                cv2.boxFilter(each, -1, (side, side), normalize=False, borderType=cv2.BORDER_CONSTANT)
                for each in (values, known)
            )
            reached = missing & (count > 0.5)
            plane[reached] = total[reached] / count[reached] + 0.5 * (plane.dtype.kind == "u")
            missing, side = missing & ~reached, 2 * side + 1
    return filled
