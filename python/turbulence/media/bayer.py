"""Colour from a Bayer mosaic, by gradient-corrected interpolation (Malvar, He and Cutler 2004).

OpenCV's own take no floats, and blur red and blue.
"""

import numpy as np

PATTERNS = ("RGGB", "GRBG", "GBRG", "BGGR")
_BLOCK = 16  # pixels
_FAINTEST = 0.02  # of the brightness; a grey sensor's odd and even pixels differ by less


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


def is_mosaic(picture: np.ndarray) -> bool:
    """Whether the bright parts of a grey (H, W) float32 picture carry a steady 2 x 2 pattern.

    Green against red and blue gives a chequer. Red against blue gives stripes both ways, which interlacing and a
    sensor's column noise do not.
    """
    import cv2

    rows, columns = (side // _BLOCK for side in picture.shape)
    if not rows * columns:
        return False

    def blocks(values: np.ndarray) -> np.ndarray:
        return values[: rows * _BLOCK, : columns * _BLOCK].reshape(rows, _BLOCK, columns, _BLOCK)

    def amplitude(across: int, down: int) -> np.ndarray:
        """Of the pattern whose sign alternates where these are -1, in each block where it outweighs the detail."""
        kernels = [np.array([sign, 2, sign]) / 4 for sign in (across, down)]
        signs = np.outer(down ** np.arange(_BLOCK), across ** np.arange(_BLOCK)).astype(np.float32)
        demodulated = blocks(cv2.sepFilter2D(picture, -1, *kernels)) * signs[:, None]
        steady = np.abs(demodulated.mean((1, 3)))
        return np.where(steady > demodulated.std((1, 3)), steady, 0)

    level = blocks(picture).mean((1, 3))
    pattern = np.maximum(amplitude(-1, -1), np.minimum(amplitude(-1, 1), amplitude(1, -1)))
    unsaturated = np.ptp(blocks(picture), axis=(1, 3)) > 0
    if not unsaturated.any():
        return False
    bright = unsaturated & (level >= (level[unsaturated].min() + level[unsaturated].max()) / 2)
    return bool((pattern > _FAINTEST * np.abs(level))[bright].mean() > 0.25)
