"""FITS files: a cube, or an image in each extension. astropy reads the headers, and unpacks compressed tiles."""

import math
import warnings
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from turbulence.errors import InputError
from turbulence.media.bayer import PATTERNS
from turbulence.media.clip import Clip
from turbulence.media.formats import check_count
from turbulence.media.reading import damaged, reading
from turbulence.media.samples import Layout, Samples, map_array

_DTYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}  # by BITPIX
_NOT_PICTURES = ("ERR", "DQ", "MASK", "UNCERT", "VAR", "WEIGHT", "WHT", "FLAGS")  # how their EXTNAMEs begin


@dataclass(frozen=True)
class _Unit:
    """An image HDU."""

    number: int
    offset: int | None  # of its data, unless that is compressed
    dtype: np.dtype
    layout: Layout
    scale: float
    zero: float
    bottom_up: bool
    mosaic: str | None

    @property
    def size(self) -> int:
        return math.prod(self.layout.shape) * self.dtype.itemsize


class Fits(Clip):
    def __init__(self, path: Path) -> None:
        # On bad data astropy warns, and raises exceptions of every kind.
        with reading(path, Exception), path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            self._units, end = [], 0
            for number, hdu in enumerate(_open(path, file)):
                check_count(path, number)
                place = hdu.fileinfo()
                if place["datLoc"] <= end or place["datSpan"] < 0:
                    raise damaged(path)
                end = place["datLoc"] + hdu.size * (not hasattr(hdu, "compression_type"))
                if hdu.is_image and len(hdu.shape) > 1 and not hdu.name.upper().startswith(_NOT_PICTURES):
                    self._units.append(_describe(path, number, hdu))
            length = path.stat().st_size
        if not self._units:
            raise InputError(f"{path} holds no image.")
        self._starts = [0, *accumulate(unit.layout.count for unit in self._units)]
        check_count(path, self._starts[-1])
        last = self._units[-1]
        missing = 0 if last.offset is None else last.layout.count - (length - last.offset) // last.size
        cut_in_a_header = length > place["datLoc"] + place["datSpan"] and length % 2880 > 0
        super().__init__(
            [path], self._starts[-1] - max(missing - 1, 0) + cut_in_a_header, missing > 0 or cut_in_a_header
        )

    def _decode(self, indices: Sequence[int]) -> Iterator[Samples]:
        path, hdus = self.files[0], None
        with reading(path, Exception), path.open("rb") as file, ExitStack() as stack:
            for index in indices:
                number = bisect_right(self._starts, index) - 1
                unit, within = self._units[number], index - self._starts[number]
                if unit.offset is None:
                    with warnings.catch_warnings(action="ignore"):
                        hdus = stack.enter_context(_open(path, file)) if hdus is None else hdus
                        section = hdus[unit.number].section
                        stored = section[within if len(section.shape) > len(unit.layout.shape) else ...]
                else:
                    stored = map_array(file, unit.offset + within * unit.size, unit.dtype, unit.layout.shape)
                picture = unit.layout.picture(stored)[:: -1 if unit.bottom_up else 1]
                yield Samples(picture, scale=unit.scale, zero=unit.zero, mosaic=unit.mosaic)


def _open(path: Path, file: BinaryIO) -> Any:
    try:
        from astropy.io import fits
    except ImportError:
        raise InputError(f"{path} is a FITS file, and reading it needs astropy: pip install astropy") from None
    file.seek(0)
    if file.read(6) != b"SIMPLE":
        raise InputError(f"{path} is not a FITS file. If it is gzipped, unpack it first.")
    file.seek(0)
    return fits.open(file, memmap=False, do_not_scale_image_data=True, uint=False, ignore_missing_simple=True)


def _describe(path: Path, number: int, hdu: Any) -> _Unit:
    header = hdu.header
    pattern = str(header.get("BAYERPAT", "")).strip().upper()
    layout = Layout.of(path, tuple(hdu.shape), three_planes_are_rgb=True)
    mosaic = None
    if pattern in PATTERNS and layout.channel_axis is None:  # programs that demosaic may leave the keyword in
        shift = int(header.get("XBAYROFF", 0)) % 2 + int(header.get("YBAYROFF", 0)) % 2 * 2
        mosaic = "".join(pattern[site ^ shift] for site in range(4))
    return _Unit(
        number,
        None if hasattr(hdu, "compression_type") else hdu.fileinfo()["datLoc"],
        np.dtype(_DTYPES[header["BITPIX"]]),
        layout,
        float(header.get("BSCALE", 1)),
        float(header.get("BZERO", 0)),
        # The standard puts the first row at the bottom, but cameras and scripts mostly don't, and don't say.
        str(header.get("ROWORDER", "")).strip().upper() == "BOTTOM-UP",
        mosaic,
    )
