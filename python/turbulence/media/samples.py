"""Numbers as a file stores them, and how any part of them becomes a frame."""

from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from turbulence.errors import InputError
from turbulence.media.bayer import demosaic
from turbulence.media.formats import check_size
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

    def blank(self) -> np.ndarray:
        """Zeros of the whole frame's shape and dtype, at no cost."""
        zero = self._values(np.zeros(1, self.array.dtype))
        return np.broadcast_to(zero, (*self.array.shape, 3) if self.mosaic else self.array.shape)

    def develop(self, rows: slice, columns: slice) -> np.ndarray:
        """Unsigned samples of up to 16 bits go to the full scale of uint8 or uint16. Others become floats."""
        if self.mosaic is None:
            return np.asarray(np.require(self._values(self.array[rows, columns]), requirements=["C", "A", "W"]))
        top, left = (max(part.start - 2, 0) // 2 * 2 for part in (rows, columns))  # with neighbours, and in phase
        rgb = demosaic(self._values(self.array[top : rows.stop + 2, left : columns.stop + 2]), self.mosaic)
        return np.ascontiguousarray(rgb[rows.start - top : rows.stop - top, columns.start - left : columns.stop - left])

    def _values(self, samples: np.ndarray) -> np.ndarray:
        kind, size = samples.dtype.kind, samples.itemsize
        if (kind, size, self.scale, self.zero) == ("i", 2, 1, 32768):  # how FITS stores uint16
            return samples.astype(np.uint16) ^ np.uint16(32768)
        if kind not in "bu" or size > 2 or (self.scale, self.zero) != (1, 0):
            with np.errstate(all="ignore"):
                values: np.ndarray = samples.astype(
                    np.float64 if size > 4 or (size == 4 and kind != "f") else np.float32
                )
                values = values if (self.scale, self.zero) == (1, 0) else values * self.scale + self.zero
            if not np.isfinite(values).all():
                raise Damaged("has pixels that are NaN or infinite")
            return values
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


@dataclass(frozen=True)
class Layout:
    """How the axes of a bare array divide into frames."""

    count: int
    shape: tuple[int, ...]  # of one stored frame
    channel_axis: int | None

    @classmethod
    def of(cls, path: Path, shape: tuple[int, ...], three_planes_are_rgb: bool = False) -> "Layout":
        """([T,] H, W[, C]) or (T, C, H, W). No frame is as narrow as four pixels, which tells them apart."""
        if len(shape) in (3, 4) and shape[-1] in (1, 3, 4):
            axis, frame, size = -1, shape[-3:], shape[-3:-1]
        elif (len(shape) == 4 and shape[1] in (1, 3, 4)) or (three_planes_are_rgb and shape[:-2] == (3,)):
            axis, frame, size = 0, shape[-3:], shape[-2:]
        else:
            axis, frame, size = None, shape[-2:], shape[-2:]
        if len(frame) < 2 or len(shape) > len(frame) + 1 or min(shape) < 1:
            raise InputError(f"{path} holds an array of shape {shape}; frames are (T, H, W[, 3]) or (T, 3, H, W).")
        check_size(path, size[1], size[0])
        return cls(shape[0] if len(shape) > len(frame) else 1, frame, axis)

    def picture(self, stored: np.ndarray) -> np.ndarray:
        """A view of a stored frame as (H, W[, 3]), less its alpha."""
        if self.channel_axis is None:
            return stored
        channels = np.moveaxis(stored, self.channel_axis, -1)
        return channels[..., 0] if channels.shape[-1] == 1 else channels[..., :3]
