"""Numbers as a file stores them, and how any part of them becomes a frame."""

from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from turbulence.media.bayer import demosaic
from turbulence.media.dead_pixels import fill
from turbulence.media.reading import Damaged, damaged


@dataclass(frozen=True)
class Samples:
    """One stored frame. Where it is `Damaged`, the message lacks a subject, which the clip supplies."""

    array: np.ndarray  # (H, W[, 3]), upright; if it is mapped from the file, only the part that is developed is read
    bits: int | None = None  # of unsigned samples that don't fill their type
    scale: float = 1
    zero: float = 0  # a value is scale * sample + zero
    white_is_zero: bool = False
    mosaic: str | None = None  # the colours of the first two pixels of the first two rows, such as "RGGB"
    undefined: int | None = None  # the sample that stands for no value
    picked: bool = False  # the array is already the chosen channel
    channel: int | None = None  # of RGB, once developed

    def blank(self) -> np.ndarray:
        """Zeros of the whole frame's shape and dtype, at no cost."""
        shape = (*self.array.shape, 3) if self.mosaic else self.array.shape
        zero = self._values(np.zeros(1, self.array.dtype))
        return np.broadcast_to(zero, shape if self.channel is None else shape[:2])

    def holes(self, rows: slice, columns: slice) -> np.ndarray:
        """Where samples hold no value."""
        samples = self.array[rows, columns]
        if samples.dtype.kind == "f":
            return ~np.isfinite(samples)
        return np.zeros(0, bool) if self.undefined is None else samples == self.undefined

    def develop(self, rows: slice, columns: slice) -> np.ndarray:
        """Unsigned samples of up to 16 bits go to the full scale of uint8 or uint16. Others become floats."""
        if self.mosaic is None:
            frame = self._filled(rows, columns)
        else:
            top, left = (max(part.start - 2, 0) // 2 * 2 for part in (rows, columns))  # with neighbours, and in phase
            rgb = demosaic(self._filled(slice(top, rows.stop + 2), slice(left, columns.stop + 2)), self.mosaic)
            frame = rgb[rows.start - top : rows.stop - top, columns.start - left : columns.stop - left]
        frame = frame if self.channel is None else frame[..., self.channel]
        return np.asarray(np.require(frame, requirements=["C", "A", "W"]))

    def _filled(self, rows: slice, columns: slice) -> np.ndarray:
        values, holes = self._values(self.array[rows, columns]), self.holes(rows, columns)
        values = fill(values, holes, 2 if self.mosaic else 1) if holes.any() else values
        if values.dtype.kind == "f" and (self.scale, self.zero) != (1, 0) and not np.isfinite(values).all():
            raise Damaged("has values that overflow its scaling")
        return values

    def _values(self, samples: np.ndarray) -> np.ndarray:
        kind, size = samples.dtype.kind, samples.itemsize
        if (kind, size, self.scale, self.zero) == ("i", 2, 1, 32768):  # how FITS stores uint16
            return samples.astype(np.uint16) ^ np.uint16(32768)
        if kind not in "bu" or size > 2 or (self.scale, self.zero) != (1, 0):
            with np.errstate(all="ignore"):
                values: np.ndarray = samples.astype(
                    np.float64 if size > 4 or (size == 4 and kind != "f") else np.float32
                )
                return values if (self.scale, self.zero) == (1, 0) else values * self.scale + self.zero
        dtype, bits = np.dtype(f"u{size}"), 1 if kind == "b" else self.bits or 8 * size
        if bits < 8 * size:
            if samples.max() >= 2**bits:
                raise Damaged(f"has values beyond its {bits} bits")
            samples = np.rint(np.linspace(0, np.iinfo(dtype).max, 2**bits)).astype(dtype)[samples.astype(dtype)]
        values = samples.astype(dtype, copy=False)
        return ~values if self.white_is_zero else values


def map_array(
    file: BinaryIO, offset: int, dtype: np.dtype, shape: tuple[int, ...], fortran: bool = False
) -> np.ndarray:
    """Map one frame at a time: the pages of a lasting map would add up to the whole clip."""
    try:
        return np.memmap(file, dtype, "r", offset, shape, "F" if fortran else "C")
    except (ValueError, OverflowError) as error:  # the file ends too soon
        raise damaged(Path(file.name)) from error
