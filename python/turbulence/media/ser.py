"""SER, the planetary imagers' format: a header, raw frames, then perhaps a timestamp for each."""

import math
import struct
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import numpy as np

from turbulence.errors import InputError
from turbulence.media.bayer import PATTERNS
from turbulence.media.clip import Clip
from turbulence.media.formats import check_size
from turbulence.media.playback import Playback
from turbulence.media.reading import reading
from turbulence.media.samples import Samples, map_array

# A signature that varies and a camera's id; colour, byte order, width, height, bits, frames; names and dates.
_HEADER = struct.Struct("<18x6i136x")
_MONO, _RGB, _BGR = 0, 100, 101
_MOSAICS = dict(enumerate(PATTERNS, 8))
_STAMP = 8  # bytes, counting 100 ns from the year 1
_YEAR = 315_569_520_000_000
_TICK, _STAMPS_PER_TICK = Fraction(1, 10_000), 1000
_SAMPLED_ROWS = 64


class Ser(Clip):
    """Capture programs get the frame count, the byte order and the bits' alignment wrong, so the data decides each."""

    def __init__(self, path: Path) -> None:
        with reading(path, struct.error), path.open("rb") as file:
            self._colour, order, width, height, bits, claimed = _HEADER.unpack(file.read(_HEADER.size))
            if min(width, height) < 1 or not 1 <= bits <= 16:
                raise InputError(f"{path} is corrupt or not a SER file: it claims {width} x {height} at {bits} bits.")
            check_size(path, width, height)
            if self._colour not in (_MONO, _RGB, _BGR, *_MOSAICS):
                raise InputError(f"{path} has colour id {self._colour}. Only mono, RGB, BGR and RGB Bayer are read.")
            self._shape = (height, width, 3) if self._colour in (_RGB, _BGR) else (height, width)
            # The specification says that 1 is little-endian; most programs have it the other way round.
            self._dtype = np.dtype("u1" if bits <= 8 else ">u2" if order else "<u2")
            self._size = math.prod(self._shape) * self._dtype.itemsize
            super().__init__([path], _count_frames(file, claimed, self._size))
            if not len(self):
                raise InputError(f"{path} is truncated or empty: it holds no frame.")
            self._bits = self._judge_words(file, bits) if bits > 8 else 8  # fewer than 8 lie at the top of their byte

    def playback(self, frames: slice) -> Playback:
        indices = self._indices(frames)
        with reading(self.files[0]), self.files[0].open("rb") as file:
            file.seek(_HEADER.size + len(self) * self._size)
            trailer = file.read(len(self) * _STAMP)
        if len(trailer) < len(self) * _STAMP or len(indices) < 2 or not _is_date(trailer[:_STAMP]):
            return Playback()
        stamps = np.frombuffer(trailer, "<i8")[frames] // _STAMPS_PER_TICK
        steps = np.diff(stamps)
        if not 0.001 <= steps.min() * float(_TICK) <= steps.max() * float(_TICK) <= 3600:  # a stalled or reset clock
            return Playback()
        step = int(np.median(steps))
        return Playback(1 / (step * _TICK), _TICK, (*stamps.tolist(), int(stamps[-1]) + step))

    def _decode(self, indices: Sequence[int]) -> Iterator[Samples]:
        with reading(self.files[0]), self.files[0].open("rb") as file:
            for index in indices:
                stored = self._map(file, index)
                picture = stored[..., ::-1] if self._colour == _BGR else stored
                yield Samples(picture, self._bits, mosaic=_MOSAICS.get(self._colour))

    def _map(self, file: BinaryIO, index: int) -> np.ndarray:
        return map_array(file, _HEADER.size + index * self._size, self._dtype, self._shape)

    def _judge_words(self, file: BinaryIO, bits: int) -> int:
        """Settle the byte order, and give the bits that the samples span."""
        step = math.ceil(self._shape[0] / _SAMPLED_ROWS)
        spread = [len(self) * fifth // 5 for fifth in range(5)]
        rows = [np.array(self._map(file, index)[::step]) for index in spread]
        if _roughness([each.byteswap() for each in rows]) < 0.5 * _roughness(rows):
            self._dtype = self._dtype.newbyteorder()
        if bits == 16:
            return bits
        used = [int(np.bitwise_or.reduce(self._map(file, index), axis=None)) for index in spread]
        at_top = any(used) and not any(each % (1 << 16 - bits) for each in used)
        return 16 if at_top or sorted(used)[-2] >> bits else bits  # one frame may be damaged


def _roughness(pictures: list[np.ndarray]) -> float:
    """The power of steps between pixels of one colour, over the variance: 2 for noise, and less for any picture."""
    floats = [picture.astype(np.float64) for picture in pictures if picture.shape[1] > 2]
    ratios = [np.square(each[:, 2:] - each[:, :-2]).mean() / each.var() for each in floats if each.var()]
    return float(np.median(ratios)) if ratios else 0.0


def _count_frames(file: BinaryIO, claimed: int, size: int) -> int:
    """The whole frames that the file holds. A capture that was cut off claims none, or too many."""
    body = file.seek(0, 2) - _HEADER.size
    for count in (claimed if body % (size + _STAMP) else body // (size + _STAMP), claimed):
        if 0 < count * size + _STAMP <= body <= count * (size + _STAMP):
            file.seek(_HEADER.size + count * size)
            blank_trailer = body == count * (size + _STAMP) and (count == claimed or body % size)
            if _is_date(file.read(_STAMP)) or blank_trailer:
                return count
    return body // size


def _is_date(stamp: bytes) -> bool:
    return 1969 < int.from_bytes(stamp, "little") / _YEAR < 2100
