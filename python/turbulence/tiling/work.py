"""A folder of finished pieces. It lets a job resume, and lets several processes share one.

    work = Work(folder, [frames, settings], device, kinds=[Stack, Nodes])
    stacks = work.share({f"stack-{index}": partial(stack, tile) for index, tile in enumerate(tiles)})

A process claims a piece by a file lock, which the system frees when the process dies. So no piece belongs to a rank,
and any number of processes, on machines that share the folder, each end up with every result.
"""

import hashlib
import io
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, TypeVar

import torch
from filelock import FileLock, Timeout
from torch import Tensor

from turbulence.errors import InputError
from turbulence.media import write_whole
from turbulence.version import __version__

Result = TypeVar("Result")
Folder = str | os.PathLike[str]


def fingerprint(*things: object) -> str:
    """A digest of tensors, by their content, and of anything else by its `repr`."""
    digest = hashlib.sha256()
    for thing in things:
        if isinstance(thing, Tensor):
            digest.update(repr((thing.shape, thing.dtype)).encode())
            digest.update(thing.cpu().flatten().contiguous().view(torch.uint8).numpy().data)
        else:
            digest.update(repr(thing).encode())
    return digest.hexdigest()[:32]


class Work:
    def __init__(
        self, folder: Folder | None, identity: Iterable[object], device: torch.device, kinds: Sequence[type] = ()
    ) -> None:
        """With no `folder`, pieces are simply computed, and `identity` is not read. The folder's owner removes it.

        `identity` is all that the results depend on: frames and settings. Results are made of tensors, numbers,
        strings, lists, tuples, dicts, and instances of `kinds`; nothing else is ever loaded.
        """
        self._device, self._kinds = device, list(kinds)
        self._held: dict[str, Any] = {}
        self._folder = None if folder is None else Path(folder) / fingerprint(__version__, device.type, *identity)
        if self._folder:
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(f"the work folder {folder} can't be made: {error.strerror}") from error

    def share(self, jobs: Mapping[str, Callable[[], Result]]) -> list[Result]:
        """Every job's result, in order. The names are those of files, and are unique within the work."""
        backlog = iter(jobs.items())
        return [self.get(name, compute, backlog) for name, compute in jobs.items()]

    def get(
        self, name: str, compute: Callable[[], Result], meanwhile: Iterable[tuple[str, Callable[[], object]]] = ()
    ) -> Result:
        """A piece, loaded or else computed and saved. While another process has it, pieces of `meanwhile` are done."""
        if self._folder is None:
            return compute()
        backlog, patience = iter(meanwhile), 0
        while not (made := self._attempt(name, compute, patience)) and not self._path(name).exists():
            if other := next(backlog, None):
                self._attempt(*other, 0)
            else:
                patience = -1  # for ever
        return made[0] if made else self.load(name)

    def save(self, name: str, result: object) -> None:
        if self._folder is None:
            self._held[name] = result
            return
        buffer = io.BytesIO()
        torch.save(result, buffer)
        write_whole(self._path(name), buffer.getvalue())

    def load(self, name: str) -> Any:
        if self._folder is None:
            return self._held[name]
        with torch.serialization.safe_globals(list(self._kinds)):
            # What was on the host stays there; what was on a GPU goes to this process's.
            places = {f"cuda:{index}": str(self._device) for index in range(256)}
            try:
                return torch.load(self._path(name), places, weights_only=True)
            except torch.OutOfMemoryError:
                raise
            except (OSError, EOFError, RuntimeError, UnpicklingError) as error:
                raise InputError(f"{self._path(name)} is damaged. Delete its folder, and start again.") from error

    def discard(self, name: str) -> None:
        """Free the space of a piece that no process will load again. It still counts as done."""
        self._held.pop(name, None)
        if self._folder:
            self._path(name).write_bytes(b"")

    def _path(self, name: str) -> Path:
        assert self._folder
        return self._folder / f"{name}.pt"

    def _attempt(self, name: str, compute: Callable[[], Result], patience: float) -> tuple[Result] | None:
        """Compute and save a piece, unless it is done or another process keeps it for over `patience` seconds."""
        if self._path(name).exists():
            return None
        try:
            claim = FileLock(self._path(name).with_suffix(".lock")).acquire(patience)
        except Timeout:
            return None
        with claim:
            if self._path(name).exists():
                return None
            self.save(name, result := compute())
            return (result,)
