"""FITS files: a cube, or an image in each extension. astropy reads the headers, and unpacks compressed tiles."""

import gzip
import math
import re
import tempfile
import warnings
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import UTC
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from turbulence.errors import InputError, listed
from turbulence.media.bayer import PATTERNS
from turbulence.media.clip import Clip
from turbulence.media.formats import check_count
from turbulence.media.layout import Layout, check_channel
from turbulence.media.playback import Playback, parse_time
from turbulence.media.reading import Choices, damaged, reading
from turbulence.media.samples import Samples

_DTYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}  # by BITPIX
_NOT_PICTURES = ("ERR", "DQ", "MASK", "UNCERT", "VAR", "WEIGHT", "WHT", "FLAGS")  # how their EXTNAMEs begin
_PICTURES = ("SCI", "DATA", "IMAGE", "FRAME")
_TIMES = ("TIME", "UTC", "TAI", "TT", "FRAME")  # how CTYPEs begin


@dataclass(frozen=True)
class _Unit:
    """An image HDU."""

    number: int
    offset: int | None  # of its data, unless that is compressed
    dtype: np.dtype
    layout: Layout
    bottom_up: bool
    coding: Samples  # all but the array


class Fits(Clip):
    def __init__(self, path: Path, choices: Choices) -> None:
        # On bad data astropy warns, and raises exceptions of every kind.
        with reading(path, Exception), warnings.catch_warnings(action="ignore"), self._unpack(path).open("rb") as file:
            images, end, hdus = {}, 0, _open(path, file)
            for number, hdu in enumerate(hdus):
                check_count(path, number)
                place = hdu.fileinfo()
                if place["datLoc"] <= end or place["datSpan"] < 0:
                    raise damaged(path)
                end = place["datLoc"] + hdu.size * (not hasattr(hdu, "compression_type"))
                if hdu.is_image and len(hdu.shape) > 1 and not hdu.name.upper().startswith(_NOT_PICTURES):
                    images[number] = hdu
            if not images:
                raise InputError(f"{path} holds no image.")
            numbers, left = _choose(path, images, choices)
            in_threes = all(_planes(images[number]) == [3] for number in numbers)  # FITS has no alpha
            left = replace(left, single=in_threes and (choices.single or len(numbers) > 1))
            self._units = [_describe(path, number, images[number], left) for number in numbers]
            choices = replace(choices, channel=left.channel)
            self._created = parse_time(images[numbers[0]].header.get("DATE-OBS") or hdus[0].header.get("DATE-OBS"))
            length = self._plain.stat().st_size
        self._starts = [0, *accumulate(unit.layout.count for unit in self._units)]
        check_count(path, self._starts[-1])
        last = self._units[-1]
        missing = 0 if last.offset is None else last.layout.missing(length - last.offset, last.dtype)
        cut_in_a_header = length > place["datLoc"] + place["datSpan"] and length % 2880 > 0
        count = self._starts[-1] - max(missing - 1, 0) + cut_in_a_header
        super().__init__([path], count, missing > 0 or cut_in_a_header, choices)
        if others := [images[number].name or number for number in images if number not in numbers]:
            self.remarks.append(f"Skipped the other images in {path}: {listed(others)}.")
        if len(numbers) == 1 and not _stated_axes(images[numbers[0]], left):
            self._check_time_is_first()

    def playback(self, frames: slice) -> Playback:
        return Playback(created=self._created and self._created.replace(tzinfo=UTC))

    def _unpack(self, path: Path) -> Path:
        """A gzipped file can't be mapped, so it waits unpacked in a temporary one."""
        self._plain = path
        with path.open("rb") as file:
            if file.read(2) != b"\x1f\x8b":
                return path
        plain = self._temporary = tempfile.NamedTemporaryFile(buffering=0)  # noqa: SIM115 (goes with the clip)
        with gzip.open(path) as packed, suppress(EOFError):  # the headers tell that it was cut
            while data := packed.read1():
                plain.write(data)
        self._plain = Path(plain.name)
        return self._plain

    def _decode(self, indices: Sequence[int]) -> Iterator[Samples]:
        path, hdus = self.files[0], None
        with reading(path, Exception), self._plain.open("rb") as file, ExitStack() as stack:
            for index in indices:
                number = bisect_right(self._starts, index) - 1
                unit, within = self._units[number], index - self._starts[number]
                if unit.offset is None:
                    with warnings.catch_warnings(action="ignore"):
                        hdus = stack.enter_context(_open(path, file)) if hdus is None else hdus
                        stored = hdus[unit.number].section[unit.layout.frame(within)]
                else:
                    stored = unit.layout.mapped(file, unit.offset, unit.dtype, within)
                yield replace(unit.coding, array=unit.layout.picture(stored)[:: -1 if unit.bottom_up else 1])


def _open(path: Path, file: BinaryIO) -> Any:
    try:
        from astropy.io import fits
    except ImportError:
        raise InputError(f"{path} is a FITS file, and reading it needs astropy: pip install astropy") from None
    file.seek(0)
    if file.read(6) != b"SIMPLE":
        raise InputError(f"{path} is not a FITS file.")
    file.seek(0)
    return fits.open(file, memmap=False, do_not_scale_image_data=True, uint=False, ignore_missing_simple=True)


def _planes(hdu: Any) -> list[int]:
    """The lengths of the axes before the picture's, less those of 1."""
    return [length for length in hdu.shape if length > 1][:-2]


def _choose(path: Path, images: dict[int, Any], choices: Choices) -> tuple[list[int], Choices]:
    """The HDUs that hold the frames, and the choices that are left to make within each.

    HDUs of one frame size, type and name but for its number are a set. The set with the most pixels is the footage.
    """

    def form(number: int) -> object:
        shape = images[number].shape
        return len(shape), shape[1:] if len(shape) > 2 else shape, images[number].header["BITPIX"]

    sets: dict[tuple[object, str], list[int]] = defaultdict(list)
    for number, hdu in images.items():
        sets[form(number), re.sub(r"[\W\d_]|PRIMARY|COMPRESSED_IMAGE", "", hdu.name.upper())].append(number)
    first = min(images)
    planes = _planes(images[first])
    if first == 0 and planes and ("T" in choices.axes if choices.axes else not choices.single):
        return [0], choices
    if not planes and choices.axes == "THW":
        return [number for number in images if form(number) == form(first)], replace(choices, axes=None)
    pixels = {key: sum(math.prod(images[each].shape) for each in numbers) for key, numbers in sets.items()}
    largest = [key for key in sets if pixels[key] == max(pixels.values())]
    primary = next(iter(sets))
    if sets[primary] == [0] and (choices.single or (len(largest) == 2 and primary in largest)):
        largest = [primary]
    if len(largest) > 1 and choices.channel is not None and not choices.single:
        check_channel(path, choices.channel, len(largest))
        return sets[largest[choices.channel]], replace(choices, channel=None)
    named = [key for key in largest if key[1] in _PICTURES] or largest
    if len(named) > 1 and not choices.single:
        labels = {key: images[sets[key][0]].name or f"HDU {sets[key][0]}" for key in named}
        ways = listed([f"--channel {largest.index(key)} for {label}" for key, label in labels.items()])
        raise InputError(
            f"{path} has {len(named)} sets of images that could be the frames. Give {ways}"
            f"{', or --axes THW if each image is a frame' * (not planes)}."
        )
    numbers = sets[named[0]]
    leads = first == 0 not in numbers and len(numbers) > 1 and form(0) == form(numbers[0])  # PRIMARY, FRAME2, FRAME3
    return [0] * leads + numbers, choices


def _stated_axes(hdu: Any, choices: Choices) -> str | None:
    """Three planes that nothing explains are colours only where the HDU must be one frame."""
    kinds = [str(hdu.header.get(f"CTYPE{len(hdu.shape) - axis}", "")).upper() for axis in range(len(hdu.shape))]
    stated = "".join("T" if kind.startswith(_TIMES) else "C" if kind.startswith("RGB") else "?" for kind in kinds)
    if stated.strip("?"):
        return stated
    if _planes(hdu) != [3]:
        return None
    is_rgb = choices.single or any("RGB" in str(hdu.header.get(key)).upper() for key in ("CSPACE", "COLORSPC"))
    axis = hdu.shape.index(3)
    return stated[:axis] + ("C" if is_rgb else "K") + stated[axis + 1 :]


def _describe(path: Path, number: int, hdu: Any, choices: Choices) -> _Unit:
    header, dtype = hdu.header, np.dtype(_DTYPES[hdu.header["BITPIX"]])
    pattern = str(header.get("BAYERPAT", "")).strip().upper()
    layout = Layout.of(path, tuple(hdu.shape), choices, _stated_axes(hdu, choices))
    mosaic = None
    if pattern in PATTERNS and "C" not in layout.axes:  # programs that demosaic may leave the keyword in
        shift = int(header.get("XBAYROFF", 0)) % 2 + int(header.get("YBAYROFF", 0)) % 2 * 2
        mosaic = "".join(pattern[site ^ shift] for site in range(4))
    elif re.fullmatch("[RGBCMY]{4,}", pattern) and "C" not in layout.axes and choices.bayer is None:
        raise InputError(
            f"{path} holds the mosaic {pattern}, and only Bayer's RGB ones are read. "
            "Demosaic it first, or give --bayer none to read it as grey."
        )
    coding = Samples(
        np.empty(0),
        scale=float(header.get("BSCALE", 1)),
        zero=float(header.get("BZERO", 0)),
        undefined=int(header["BLANK"]) if dtype.kind != "f" and "BLANK" in header else None,
        mosaic=mosaic,
        picked=layout.channel is not None,
    )
    offset = None if hasattr(hdu, "compression_type") else hdu.fileinfo()["datLoc"]
    # The standard puts the first row at the bottom, but cameras and scripts mostly don't, and don't say.
    return _Unit(number, offset, dtype, layout, str(header.get("ROWORDER", "")).strip().upper() == "BOTTOM-UP", coding)
