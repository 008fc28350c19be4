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
from turbulence.media.formats import check_count
from turbulence.media.reading import reading
from turbulence.media.samples import Layout, Samples, map_array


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
    def __init__(self, path: Path, header: _Header, length: int) -> None:
        if header.dtype.kind not in "buif":
            raise InputError(f"{path} holds {header.dtype} data, not pixels. Save one array of real numbers.")
        self._header, self._layout = header, Layout.of(path, header.shape)
        self._size = math.prod(self._layout.shape) * header.dtype.itemsize
        check_count(path, self._layout.count)
        present = (length - header.offset) // self._size
        cut_short = present < self._layout.count
        super().__init__([path], 1 + (0 if header.fortran else present) if cut_short else self._layout.count, cut_short)


class Npy(_Array):
    def __init__(self, path: Path) -> None:
        with reading(path, Exception), path.open("rb") as file:  # NumPy parses the header as Python source
            super().__init__(path, _read_header(file), path.stat().st_size)

    def _decode(self, indices: Sequence[int]) -> Iterator[Samples]:
        _, fortran, dtype, offset = self._header
        shape = self._layout.shape
        with reading(self.files[0]), self.files[0].open("rb") as file:
            for index in indices:
                if fortran:  # each frame is spread over the whole file
                    stored = map_array(file, offset, dtype, (len(self), *shape), fortran)[index]
                else:
                    stored = map_array(file, offset + index * self._size, dtype, shape)
                yield Samples(self._layout.picture(stored))


class Npz(_Array):
    """The one stack in an archive. It can't be mapped, so it is read on from its start."""

    def __init__(self, path: Path) -> None:
        with reading(path, Exception), zipfile.ZipFile(path) as archive:
            stacks = {}
            for member in archive.infolist():
                with archive.open(member) as file:
                    if member.filename.endswith(".npy") and len((header := _read_header(file)).shape) > 2:
                        stacks[member] = header
        if len(stacks) != 1:
            raise InputError(f"{path} holds {len(stacks)} arrays that could be frames. Save the right one as .npy.")
        ((self._member, header),) = stacks.items()
        if header.fortran:
            raise InputError(f"{path} is in Fortran order, so no frame can be read by itself. Save it as .npy.")
        super().__init__(path, header, self._member.file_size)

    def _decode(self, indices: Sequence[int]) -> Iterator[Samples]:
        path = self.files[0]
        with reading(path, Exception), zipfile.ZipFile(path) as archive, archive.open(self._member) as file:
            for index in indices:
                file.seek(self._header.offset + index * self._size)
                stored = np.frombuffer(file.read(self._size), self._header.dtype).reshape(self._layout.shape)
                yield Samples(self._layout.picture(stored))
