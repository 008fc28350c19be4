"""RGB to Y'CbCr and back, by the equations of ITU-T H.273.

Above 8 bits FFmpeg's converter is off by 0.4% in gain, and at full range it tints grey.
"""

import numpy as np

# The weights of red and blue in luma, by the matrix's code. Untagged video is taken for BT.601, as FFmpeg takes it.
_BT601 = (0.299, 0.114)
LUMA_WEIGHTS = {1: (0.2126, 0.0722), 2: _BT601, 4: (0.3, 0.11), 5: _BT601, 6: _BT601, 7: (0.212, 0.087)}
LUMA_WEIGHTS[9] = (0.2627, 0.0593)


def to_planes(frame: np.ndarray, matrix: int, full_range: bool, bits: int, sampling: str) -> list[np.ndarray]:
    """The Y, Cb and Cr planes of an integer frame, with `sampling` "420", "422" or "444".

    >>> [plane.tolist() for plane in to_planes(np.array([[0, 255]], np.uint8), 1, False, 10, "422")]
    [[[64, 940]], [[512]], [[512]]]
    """
    import cv2

    affine = _affine(matrix, full_range, bits)[:3]
    affine[:, :3] /= np.iinfo(frame.dtype).max
    rgb = frame if frame.ndim == 3 else np.dstack([frame] * 3)
    luma, *chroma = cv2.split(cv2.transform(rgb.astype(np.float32), affine))
    if sampling != "444":
        # In 4:2:0, chroma lies on the even columns and between two rows. ProRes has no tag for that, so its 4:2:2 goes
        # back where the reader took it from: between two columns.
        between, on = np.array([0, 0.5, 0.5]), np.array([0.25, 0.5, 0.25])
        kernels = (on, between) if sampling == "420" else (between, np.ones(1))
        smooth = (cv2.sepFilter2D(plane, -1, *kernels) for plane in chroma)
        chroma = [plane[:: 2 if sampling == "420" else 1, ::2] for plane in smooth]
    return [np.rint(plane).clip(0, 2**bits - 1).astype("u1" if bits == 8 else "<u2") for plane in (luma, *chroma)]


def to_rgb(planes: list[np.ndarray], matrix: int, full_range: bool, bits: int) -> np.ndarray:
    """16-bit RGB from full-size planes, whose samples of so many bits have been shifted to the top of 16."""
    import cv2

    affine = np.linalg.inv(_affine(matrix, full_range, bits))[:3] * 65535
    affine[:, :3] /= 1 << 16 - bits
    return cv2.transform(cv2.merge(planes), affine)


def _affine(matrix: int, full_range: bool, bits: int) -> np.ndarray:
    """(4, 4), from RGB with 1 as white to code values."""
    red, blue = LUMA_WEIGHTS[matrix]
    luma = np.array([red, 1 - red - blue, blue])
    differences = [(np.eye(3)[2] - luma) / (2 - 2 * blue), (np.eye(3)[0] - luma) / (2 - 2 * red)]
    level, top = 1 << bits - 8, 2**bits - 1
    black, luma_span, chroma_span = (0, top, top) if full_range else (16 * level, 219 * level, 224 * level)
    return np.array(
        [[*luma * luma_span, black], *([*row * chroma_span, 128 * level] for row in differences), np.eye(4)[3]]
    )
