"""NumPy's .npy and .npz files. Nothing is ever unpickled."""

import math
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from turbulence.errors import InputError
from turbulence.media.clip import Clip
from turbulence.media.layout import Layout
from turbulence.media.reading import Choices, reading
from turbulence.media.samples import Samples


class _Header(NamedTuple):
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype
    offset: int


def _read_header(file: IO[bytes]) -> _Header:
    major, _ = npy_format.read_magic(file)
    with warnings.catch_warnings(action="ignore"):  # of headers written by Python 2
        read = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
        return _Header(*read(file), file.tell())


class _Array(Clip):
    def __init__(self, path: Path, header: _Header, length: int, choices: Choices) -> None:
        if header.dtype.kind not in "buif":
            raise InputError(f"{path} holds {header.dtype} data, not pixels. Save one array of real numbers.")
        self._header, self._layout = header, Layout.of(path, header.shape, choices)
        missing = self._layout.missing(length - header.offset, header.dtype, header.fortran)
        super().__init__([path], self._layout.count - max(missing - 1, 0), missing > 0, choices)
        self._check_time_is_first()

    def _samples(self, stored: np.ndarray) -> Samples:
        return Samples(self._layout.picture(stored), picked=self._layout.channel is not None)


class Npy(_Array):
    def __init__(self, path: Path, choices: Choices) -> None:
        with reading(path, Exception), path.open("rb") as file:  # NumPy parses the header as Python source
            super().__init__(path, _read_header(file), path.stat().st_size, choices)

    def _decode(self, indices: Sequence[int]) -> Iterator[Samples]:
        _, fortran, dtype, offset = self._header
        with reading(self.files[0]), self.files[0].open("rb") as file:
            for index in indices:
                yield self._samples(self._layout.mapped(file, offset, dtype, index, fortran))


class Npz(_Array):
    """The one stack in an archive. It can't be mapped, so it is read on from its start."""

    def __init__(self, path: Path, choices: Choices) -> None:
        with reading(path, Exception), zipfile.ZipFile(path) as archive:
            stacks = {}
            for member in archive.infolist():
                with archive.open(member) as file:
                    if member.filename.endswith(".npy") and len((header := _read_header(file)).shape) > 2:
                        stacks[member] = header
        if len(stacks) != 1:
            raise InputError(f"{path} holds {len(stacks)} arrays that could be frames. Save the right one as .npy.")
        ((self._member, header),) = stacks.items()
        super().__init__(path, header, self._member.file_size, choices)

    def _decode(self, indices: Sequence[int]) -> Iterator[Samples]:
        path, header, layout = self.files[0], self._header, self._layout
        size = math.prod(layout.frame_shape) * header.dtype.itemsize
        with reading(path, Exception), zipfile.ZipFile(path) as archive, archive.open(self._member) as file:
            if header.fortran or not layout.frames_apart:  # no frame can be read by itself
                whole = npy_format.read_array(file)
                yield from (self._samples(whole[layout.frame(index)]) for index in indices)
                return
            for index in indices:
                file.seek(header.offset + index * size)
                yield self._samples(np.frombuffer(file.read(size), header.dtype).reshape(layout.frame_shape))
