"""FFmpeg's decoded frames as upright NumPy frames, and back."""

import struct
from typing import TYPE_CHECKING

import numpy as np

from turbulence.media.formats import MAX_PIXELS
from turbulence.media.playback import RGB, UNSPECIFIED, Colour
from turbulence.media.reading import orient
from turbulence.media.yuv import LUMA_WEIGHTS, to_planes, to_rgb

if TYPE_CHECKING:
    from av import VideoFrame
    from av.video.plane import VideoPlane

# Bounds the decoder's own allocations, should a frame be larger than the file's header says.
DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS)}


def to_array(frame: "VideoFrame") -> np.ndarray:
    """Grey or RGB at full range, in 8 bits or, if the frame has more, in 16. Alpha is dropped."""
    from av.video.reformatter import ColorRange

    bits = [component.bits for component in frame.format.components if not component.is_alpha]
    deep = (sum(bits) if frame.format.is_bayer else max(bits)) > 8
    if frame.format.has_palette:
        array = _look_up_palette(frame)
    elif len(bits) == 1:
        array = frame.to_ndarray(format="gray16le" if deep else "gray")
        if frame.color_range == ColorRange.MPEG:
            array = _expand_range(array)
    elif deep and (colour := colour_of(frame)).matrix in LUMA_WEIGHTS:
        planes = frame.reformat(format="yuv444p16le", interpolation=_careful()).planes
        array = to_rgb([_view(plane, "<u2") for plane in planes], colour.matrix, colour.full_range, max(bits))
    else:
        array = frame.to_ndarray(
            format="rgb48le" if deep else "rgb24", dst_color_range=ColorRange.JPEG, interpolation=_careful()
        )
    return orient(array, *orientation(frame))


def from_array(array: np.ndarray, pixel_format: str, colour: Colour) -> "VideoFrame":
    """A grey or RGB frame of 8 or 16 bits, in this pixel format and with these tags."""
    from av import VideoFrame
    from av.video.reformatter import ColorRange

    if pixel_format.startswith("yuv"):
        frame = VideoFrame(array.shape[1], array.shape[0], pixel_format)
        bits, sampling = frame.format.components[0].bits, pixel_format.lstrip("yuvj")[:3]
        planes = to_planes(array, colour.matrix, colour.full_range, bits, sampling)
        for plane, samples in zip(frame.planes, planes, strict=True):
            _view(plane, samples.dtype.str)[:] = samples
    else:
        if array.ndim == 2 and not pixel_format.startswith("gray"):
            array = np.dstack([array] * 3)
        given = (("gray", "gray16le"), ("rgb24", "rgb48le"))[array.ndim - 2][array.itemsize - 1]
        frame = VideoFrame.from_ndarray(np.ascontiguousarray(array), given).reformat(format=pixel_format)
    frame.color_primaries, frame.color_trc = colour.primaries, colour.transfer
    frame.colorspace = UNSPECIFIED if pixel_format.startswith("gray") else colour.matrix
    frame.color_range = ColorRange.JPEG if colour.full_range else ColorRange.MPEG
    return frame


def _view(plane: "VideoPlane", dtype: str) -> np.ndarray:
    return np.frombuffer(memoryview(plane), dtype).reshape(plane.height, -1)[:, : plane.width]


def colour_of(frame: "VideoFrame") -> Colour:
    from av.video.reformatter import ColorRange

    is_yuv = len(frame.format.components) > 2 and not (frame.format.is_rgb or frame.format.is_bayer)
    matrix = frame.colorspace or UNSPECIFIED if is_yuv else RGB
    primaries, transfer = (
        tag if tag not in (0, 3) else UNSPECIFIED for tag in (frame.color_primaries, frame.color_trc)
    )
    return Colour(primaries, transfer, matrix, is_yuv and frame.color_range == ColorRange.JPEG)


def _careful() -> int:
    """The converter's default repeats chroma samples and rounds down, which darkens the picture by about one level."""
    from av.video.reformatter import Interpolation as Flags

    return Flags.BICUBIC | Flags.FULL_CHR_H_INT | Flags.ACCURATE_RND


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


def orientation(frame: "VideoFrame") -> tuple[bool, bool, bool]:
    """Read the display matrix, which holds video's rotation tag and EXIF's: x' = a x + c y, y' = b x + d y."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, False, False
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    return (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)
