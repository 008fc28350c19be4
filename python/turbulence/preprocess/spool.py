"""A growing list of like tensors, in memory while it is small and then in a temporary file."""

import os
import weakref
from collections.abc import Iterable
from tempfile import SpooledTemporaryFile

import torch
from torch import Tensor

_IN_MEMORY = 8 << 20  # bytes


class Spool:
    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115 (closed with the spool)
        weakref.finalize(self, self._file.close)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def append(self, item: Tensor) -> None:
        self._shape, self._dtype = item.shape, item.dtype
        self._file.seek(0, os.SEEK_END)
        self._file.write(item.contiguous().view(torch.uint8).numpy().data)
        self._count += 1

    def __getitem__(self, positions: Iterable[int]) -> Tensor:
        """Those items, along a new first axis."""
        positions = list(positions)
        items = torch.empty(len(positions), *self._shape, dtype=self._dtype)
        for item, position in zip(items, positions, strict=True):
            self._file.seek(position * item.nbytes)
            self._file.readinto(item.view(torch.uint8).numpy().data)
        return items
