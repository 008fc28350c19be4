"""Colour from a Bayer mosaic, by gradient-corrected interpolation (Malvar, He and Cutler 2004).

OpenCV's own take no floats, and blur red and blue.
"""

import numpy as np

PATTERNS = ("RGGB", "GRBG", "GBRG", "BGGR")


def _mirrored(corner: list[list[float]]) -> np.ndarray:
    return np.pad(np.array(corner) / 8, ((0, 2), (0, 2)), "reflect")


# Each filter's top left quarter, in eighths, named by where the nearest samples of the missing colour lie.
_ALL_SIDES = _mirrored([[0, 0, -1], [0, 0, 2], [-1, 2, 4]])
_IN_ROW = _mirrored([[0, 0, 0.5], [0, -1, 0], [-1, 4, 5]])
_DIAGONAL = _mirrored([[0, 0, -1.5], [0, 2, 0], [-1.5, 0, 6]])


def demosaic(mosaic: np.ndarray, pattern: str) -> np.ndarray:
    """(H, W) -> (H, W, 3) of the same dtype.

    >>> demosaic(np.tile(np.uint8([[5, 9], [1, 5]]), (2, 2)), "GRBG")[1, 2].tolist()
    [9, 5, 1]
    """
    import cv2

    mosaic = np.ascontiguousarray(mosaic)
    # The default border mirrors about the edge pixel, which keeps the pattern.
    green, in_row, in_column, diagonal = (
        cv2.filter2D(mosaic, -1, kernel) for kernel in (_ALL_SIDES, _IN_ROW, _IN_ROW.T, _DIAGONAL)
    )
    rgb = np.empty((*mosaic.shape, 3), mosaic.dtype)
    for site, own in enumerate(pattern):
        here = slice(site // 2, None, 2), slice(site % 2, None, 2)
        if own == "G":
            sources = {pattern[site ^ 1]: in_row, pattern[site ^ 2]: in_column}
        else:
            sources = {"G": green, pattern[site ^ 3]: diagonal}
        for colour, source in (sources | {own: mosaic}).items():
            rgb[(*here, "RGB".index(colour))] = source[here]
    return rgb
