"""SER, the planetary imagers' format: a header, raw frames, then perhaps a timestamp for each."""

import math
import struct
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from turbulence.errors import InputError
from turbulence.media.bayer import PATTERNS
from turbulence.media.clip import Clip
from turbulence.media.formats import check_size
from turbulence.media.playback import Playback
from turbulence.media.reading import Choices, reading, spread
from turbulence.media.samples import Samples, map_array

# A signature that varies and a camera's id; colour, byte order, width, height, bits, frames; names; local time and UTC.
_HEADER = struct.Struct("<18x6i128xq")
_MONO, _RGB, _BGR = 0, 100, 101
_MOSAICS = dict(enumerate(PATTERNS, 8))
_STAMP = 8  # bytes, counting 100 ns from the year 1
_YEAR = 315_569_520_000_000
_TICK, _STAMPS_PER_TICK = Fraction(1, 10_000), 1000
_SHORTEST = 10  # ticks from frame to frame, since Matroska counts milliseconds
_DAY_ONE = datetime(1, 1, 1, tzinfo=UTC)
_SAMPLED_FRAMES, _SAMPLED_ROWS = 9, 128


class Ser(Clip):
    """Capture programs get the frame count, the byte order and the bits' alignment wrong, so the data decides each."""

    def __init__(self, path: Path, choices: Choices) -> None:
        with reading(path, struct.error), path.open("rb") as file:
            self._colour, order, width, height, bits, claimed, self._date = _HEADER.unpack(file.read(_HEADER.size))
            if min(width, height) < 1 or not 1 <= bits <= 16:
                raise InputError(f"{path} is corrupt or not a SER file: it claims {width} x {height} at {bits} bits.")
            check_size(path, width, height)
            if self._colour not in (_MONO, _RGB, _BGR, *_MOSAICS):
                raise InputError(f"{path} has colour id {self._colour}. Only mono, RGB, BGR and RGB Bayer are read.")
            self._shape = (height, width, 3) if self._colour in (_RGB, _BGR) else (height, width)
            # The specification says that 1 is little-endian; most programs have it the other way round.
            self._dtype = np.dtype("u1" if bits <= 8 else ">u2" if order else "<u2")
            self._size = math.prod(self._shape) * self._dtype.itemsize
            super().__init__([path], _count_frames(file, claimed, self._size), choices=choices)
            if not len(self):
                raise InputError(f"{path} is truncated or empty: it holds no frame.")
            self._bits = self._settle_words(file, bits) if bits > 8 else 8  # fewer than 8 lie at the top of their byte

    def playback(self, frames: slice) -> Playback:
        indices = self._indices(frames)
        with reading(self.files[0]), self.files[0].open("rb") as file:
            file.seek(_HEADER.size + len(self) * self._size)
            trailer = file.read(len(self) * _STAMP)
        created = _DAY_ONE + timedelta(microseconds=self._date // 10) if _is_date(self._date) else None
        stamps = _even_out(np.frombuffer(trailer, "<i8")) if len(trailer) == len(self) * _STAMP else None
        if stamps is None or len(indices) < 2:
            return Playback(created=created)
        step = int(np.median(np.diff(stamps := stamps[frames])))
        return Playback(1 / (step * _TICK), _TICK, (*stamps.tolist(), int(stamps[-1]) + step), created=created)

    def _decode(self, indices: Sequence[int]) -> Iterator[Samples]:
        with reading(self.files[0]), self.files[0].open("rb") as file:
            for index in indices:
                stored = self._map(file, index)
                picture = stored[..., ::-1] if self._colour == _BGR else stored
                yield Samples(picture, self._bits, mosaic=_MOSAICS.get(self._colour))

    def _map(self, file: BinaryIO, index: int) -> np.ndarray:
        return map_array(file, _HEADER.size + index * self._size, self._dtype, self._shape)

    def _settle_words(self, file: BinaryIO, bits: int) -> int:
        """Settle the byte order, and give the bits that the samples span."""
        step = math.ceil(self._shape[0] / _SAMPLED_ROWS)
        rows = np.stack([self._map(file, index)[::step] for index in spread(range(len(self)), _SAMPLED_FRAMES)])
        telling = rows[rows != rows.byteswap()]
        # 8 bits in 16 make a picture either way.
        either = bits == 16 and not (telling.size and np.ptp(telling >> 8) and np.ptp(telling & 255))
        if not either and _roughness(rows.byteswap()) < 0.7 * _roughness(rows):
            self._dtype, rows = self._dtype.newbyteorder(), rows.byteswap()
        if bits == 16 or (rows.any() and not (rows % (1 << 16 - bits)).any()):
            return 16
        # The header may understate the depth, and any frames may be the bright ones. One may be mere damage.
        over = list(islice((index for index in range(len(self)) if self._map(file, index).max() >> bits), 2))
        return 16 if len(over) > 1 or (over and _roughness(self._map(file, over[0])[None]) < 1 << bits) else bits


def _roughness(frames: np.ndarray) -> float:
    """The mean step between pixels of one colour. In the wrong byte order, noise is multiplied by 256."""
    steps = np.abs(frames[:, :, 2:].astype(np.int32) - frames[:, :, :-2])
    return float(steps.mean()) if steps.size else 0.0


def _even_out(dates: np.ndarray) -> np.ndarray | None:
    """Rising times in ticks, where a clock has repeated itself or jumped. None if it tells no rate."""
    if len(dates) < 2 or not _is_date(int(np.median(dates))):
        return None
    steps = np.diff(dates // _STAMPS_PER_TICK)
    valid = (steps >= 0) & (steps * float(_TICK) <= 3600)
    if not steps[valid].any():
        return None
    times = np.cumsum([0, *np.where(valid, steps, steps[valid].mean())])
    rising = np.flatnonzero(np.diff(times, prepend=-np.inf) >= _SHORTEST)
    if len(rising) < 2 or (step := times[rising[-1]] / rising[-1]) < _SHORTEST:
        return None
    known = [*times[rising], times[rising[-1]] + (len(times) - rising[-1]) * step]
    return np.rint(np.interp(range(len(times)), [*rising, len(times)], known)).astype(np.int64)


def _count_frames(file: BinaryIO, claimed: int, size: int) -> int:
    """The whole frames that the file holds. A capture that was cut off claims none, or too many."""
    body = file.seek(0, 2) - _HEADER.size
    for count in (claimed if body % (size + _STAMP) else body // (size + _STAMP), claimed):
        if 0 < count * size + _STAMP <= body <= count * (size + _STAMP):
            file.seek(_HEADER.size + count * size)
            blank_trailer = body == count * (size + _STAMP) and (count == claimed or body % size)
            if _is_date(int.from_bytes(file.read(_STAMP), "little")) or blank_trailer:
                return count
    return body // size


def _is_date(stamp: int) -> bool:
    return 1969 < stamp / _YEAR < 2100
