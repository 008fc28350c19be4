"""When a picture file was taken, and the shape of its pixels."""

import warnings
from contextlib import suppress
from datetime import datetime
from fractions import Fraction
from pathlib import Path
from typing import Any

from turbulence.media.playback import Playback, parse_time

_WIDEST = 8  # pixel aspect; densities further apart are placeholders


def read_tags(path: Path) -> Playback:
    """Of a file that Pillow knows. Tags that can't be read are no reason to refuse its pixels."""
    from PIL import Image
    from PIL.ExifTags import IFD, Base

    with suppress(Exception), warnings.catch_warnings(action="ignore"), Image.open(path) as image:
        exif, info = image.getexif(), image.info
        taken = exif.get_ifd(IFD.Exif)
        created = (
            exif_time(f"{taken.get(Base.DateTimeOriginal)}{taken.get(Base.OffsetTimeOriginal, '')}")
            or exif_time(exif.get(Base.DateTime))
            or parse_time(info.get("Creation Time"))
        )
        density = info.get("aspect") or info.get("jfif_density") or info.get("dpi") or (1, 1)
        return Playback(aspect=aspect_of(density, transposed=exif.get(Base.Orientation, 1) > 4), created=created)
    return Playback()


def exif_time(text: object) -> datetime | None:
    """
    >>> str(exif_time("2020:01:02 03:04:05"))
    '2020-01-02 03:04:05'
    """
    return parse_time(str(text).replace(":", "-", 2))


def aspect_of(density: Any, transposed: bool) -> Fraction | None:
    """From the pixels to a unit of length, across and down: wide pixels are sparse across."""
    across, down = density[::-1] if transposed else density
    if not 0 < across <= down * _WIDEST <= across * _WIDEST**2:
        return None
    aspect = Fraction(down / across).limit_denominator(200)
    return None if aspect == 1 else aspect
