"""A frame as an image file."""

import io
from pathlib import Path

import numpy as np
import tifffile

from turbulence.errors import InputError
from turbulence.media.encoders import container_of
from turbulence.media.formats import TIFF_SUFFIXES, Output, names_folder, wants_video
from turbulence.media.outputs import write_whole

JPEG_QUALITY = 98


def depth_to_write(
    output: Output, dtype: np.dtype, bit_depth: int | None = None, codec: str | None = None
) -> int | None:
    """The bits that frames of `dtype` must be brought to for this output; None if it takes them as they are.

    >>> [depth_to_write(name, np.dtype("float32")) for name in ("a.tif", "a.png", "a.jpg", "a.mkv", "a/")]
    [None, 16, 8, 16, None]
    """
    suffix = Path(output).suffix.lower()
    if names_folder(output) or suffix in TIFF_SUFFIXES:
        return bit_depth
    if wants_video(output):
        container = container_of(Path(output))
        if bit_depth == 16 and container.muxer == "mp4" and codec is None:
            raise InputError(f"{output} gets 8 bits, so that browsers play it. For more, write a .mov or a .mkv.")
        is_prores = (codec or container.video).startswith("prores")  # whose 10 bits keep what averaging gains
        return bit_depth or (16 if dtype.kind == "f" or (is_prores and dtype.itemsize == 1) else None)
    most = 16 if suffix == ".png" else 8
    if bit_depth == 16 and most == 8:
        raise InputError(f"{output} can't hold 16 bits. Write a PNG or a TIFF.")
    if bit_depth is None and 8 * dtype.itemsize > most:
        return most
    return bit_depth


def write_still(path: str | Path, frame: np.ndarray) -> None:
    """Write a frame, whole or not at all, in the format that the suffix names. The format must hold its dtype."""
    if depth_to_write(path, frame.dtype) is not None:
        raise InputError(f"{path} can't hold {frame.dtype} pixels. Write a TIFF, or lower the bit depth.")
    write_whole(Path(path), encode_still(frame, Path(path).suffix.lower()))


def encode_still(frame: np.ndarray, suffix: str) -> bytes:
    return _encode_tiff(frame) if suffix in TIFF_SUFFIXES else _encode_with_opencv(frame, suffix)


def _encode_tiff(frame: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, frame, photometric="rgb" if frame.ndim == 3 else "minisblack")
    return buffer.getvalue()


def _encode_with_opencv(frame: np.ndarray, suffix: str) -> bytes:
    import cv2

    jpeg = [
        *(cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY),
        *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
    ]
    bgr = frame[..., ::-1] if frame.ndim == 3 else frame
    succeeded, data = cv2.imencode(suffix, bgr, jpeg if suffix in (".jpg", ".jpeg") else [])
    if not succeeded:
        raise RuntimeError(f"OpenCV could not encode a {suffix} file")
    return data.tobytes()
