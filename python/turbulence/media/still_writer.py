"""A frame as an image file."""

import io
import math
import struct
import zlib
from datetime import datetime
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from turbulence.errors import InputError
from turbulence.media.clip import Clip
from turbulence.media.encoders import container_of
from turbulence.media.formats import TIFF_SUFFIXES, Output, names_folder, wants_video
from turbulence.media.outputs import check_outputs, write_whole
from turbulence.media.playback import Playback

JPEG_QUALITY = 98
_EXIF_TIME = "%Y:%m:%d %H:%M:%S"
_PNG_HEADER = 33  # bytes of the signature and IHDR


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


def write_still(
    path: str | Path, frame: np.ndarray, *, source: Clip | None = None, frames: slice = slice(None)
) -> None:
    """Write a frame, whole or not at all, in the format that the suffix names. The format must hold its dtype.

    The picture gets the creation time and pixel aspect that `source` has for `frames`, and never replaces any of it.
    """
    if depth_to_write(path, frame.dtype) is not None:
        raise InputError(f"{path} can't hold {frame.dtype} pixels. Write a TIFF, or lower the bit depth.")
    if source is not None:
        check_outputs([path], source.paths, overwrite=True)
    playback = Playback() if source is None else source.playback(frames)
    write_whole(Path(path), encode_still(frame, Path(path).suffix.lower(), playback))


def encode_still(frame: np.ndarray, suffix: str, playback: Playback) -> bytes:
    created, aspect = playback.created, (playback.aspect or Fraction(1)).limit_denominator(200)
    density = None if aspect == 1 else (aspect.denominator, aspect.numerator)  # wide pixels are sparse across
    if suffix == ".png":
        return _encode_png(frame, density, created)
    buffer = io.BytesIO()
    if suffix in TIFF_SUFFIXES:
        photometric, time = "rgb" if frame.ndim == 3 else "minisblack", created and created.strftime(_EXIF_TIME)
        tifffile.imwrite(buffer, frame, photometric=photometric, resolution=density, resolutionunit=1, datetime=time)
    else:
        from PIL import Image
        from PIL.ExifTags import IFD, Base

        options: dict[str, Any] = {"quality": JPEG_QUALITY, "subsampling": "4:4:4"}
        if density:  # in dots an inch, and near the usual number
            options["dpi"] = [each * math.ceil(72 / density[0]) for each in density]
        if created:
            exif = options["exif"] = Image.Exif()
            exif[Base.DateTime] = exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = created.strftime(_EXIF_TIME)
            if created.tzinfo:
                exif.get_ifd(IFD.Exif)[Base.OffsetTimeOriginal] = created.isoformat()[-6:]
        Image.fromarray(frame).save(buffer, "BMP" if suffix == ".bmp" else "JPEG", **options)
    return buffer.getvalue()


def _encode_png(frame: np.ndarray, density: tuple[int, int] | None, created: datetime | None) -> bytes:
    """Pillow writes no 16-bit RGB, and OpenCV no such chunks."""
    import cv2

    succeeded, encoded = cv2.imencode(".png", frame[..., ::-1] if frame.ndim == 3 else frame)
    if not succeeded:
        raise RuntimeError("OpenCV could not encode a .png file")
    chunks = [b"pHYs" + struct.pack(">IIx", *density)] if density else []
    chunks += [b"tEXtCreation Time\0" + created.isoformat().encode()] if created else []
    tags = b"".join(struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    data = encoded.tobytes()
    return data[:_PNG_HEADER] + tags + data[_PNG_HEADER:]
