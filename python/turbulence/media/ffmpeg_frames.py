"""FFmpeg's decoded frames as upright NumPy frames."""

import struct
from typing import TYPE_CHECKING

import numpy as np

from turbulence.media.formats import MAX_PIXELS
from turbulence.media.reading import orient

if TYPE_CHECKING:
    from av import VideoFrame

# Bounds the decoder's own allocations, should a frame be larger than the file's header says.
DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS)}


def to_array(frame: "VideoFrame") -> np.ndarray:
    """Grey or RGB at full range, in 8 bits or, if the frame has more, in 16. Alpha is dropped."""
    from av.video.reformatter import ColorRange, Interpolation

    bits = [component.bits for component in frame.format.components if not component.is_alpha]
    deep = (sum(bits) if frame.format.is_bayer else max(bits)) > 8
    if frame.format.has_palette:
        array = _look_up_palette(frame)
    elif len(bits) == 1:
        array = frame.to_ndarray(format="gray16le" if deep else "gray")
        if frame.color_range == ColorRange.MPEG:
            array = _expand_range(array)
    else:
        array = frame.to_ndarray(
            format="rgb48le" if deep else "rgb24",
            dst_color_range=ColorRange.JPEG,
            # The default repeats chroma samples and rounds down, which darkens the picture by about one level.
            interpolation=Interpolation.BICUBIC | Interpolation.FULL_CHR_H_INT | Interpolation.ACCURATE_RND,
        )
    return orient(array, *_orientation(frame))


def _look_up_palette(frame: "VideoFrame") -> np.ndarray:
    indices, argb = frame.to_ndarray()
    colours = argb[:, 1:]
    is_grey = (colours == colours[:, :1]).all()  # BMP has no other way to store grey
    return (colours[:, 0] if is_grey else colours)[indices]


def _expand_range(grey: np.ndarray) -> np.ndarray:
    """From 16-235 to full range. FFmpeg's converter takes all grey to be full range, whatever its tag."""
    white = np.iinfo(grey.dtype).max
    level = np.float32((white + 1) / 256)
    return np.rint(np.clip((grey / level - 16) / 219, 0, 1) * white).astype(grey.dtype)


def _orientation(frame: "VideoFrame") -> tuple[bool, bool, bool]:
    """Read the display matrix, which holds video's rotation tag and EXIF's: x' = a x + c y, y' = b x + d y."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, False, False
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    return (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)
