"""A folder of finished pieces. It lets a job resume, and lets several processes share one.

    work = Work(folder, [frames, settings], device, kinds=[Stack, Nodes])
    stacks = work.share({f"stack-{index}": partial(stack, tile) for index, tile in enumerate(tiles)})

A process claims a piece by a lock, which lapses when the process dies. So no piece belongs to a rank,
and any number of processes, on machines that share the folder, each end up with every result.
"""

import hashlib
import io
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, TypeVar

import torch
from filelock import Timeout
from torch import Tensor

from turbulence.errors import InputError
from turbulence.media import write_whole
from turbulence.tiling.locks import lock_at
from turbulence.version import __version__

Result = TypeVar("Result")
Folder = str | os.PathLike[str]

_PACKAGE = Path(__file__).parents[1]
_DISCARDED = b"discarded"
_SEAL = 32  # bytes at the end of a piece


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


@cache
def _shipped_data() -> str:
    """A digest of all in the package that is not code, and so of its weights."""
    files = sorted(path for path in _PACKAGE.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return fingerprint(*(hashlib.sha256(path.read_bytes()).digest() for path in files if path.suffix != ".py"))


def _seal(path: Path, content: memoryview) -> bytes:
    """torch checks no checksum when it loads."""
    digest = hashlib.sha256(path.name.encode())
    digest.update(content)
    return digest.digest()


def _is_intact(path: Path) -> bool:
    data = memoryview(path.read_bytes())
    return data == _DISCARDED or data[-_SEAL:] == _seal(path, data[:-_SEAL])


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
        self._folder = None
        if folder is not None:
            self._folder = Path(folder) / fingerprint(__version__, _shipped_data(), device.type, *identity)
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(f"the work folder {folder} can't be made: {error.strerror}") from error
            _drop_damaged(self._folder)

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
        buffer.write(_seal(self._path(name), buffer.getbuffer()))
        write_whole(self._path(name), buffer.getvalue())

    def load(self, name: str) -> Any:
        if self._folder is None:
            return self._held[name]
        with torch.serialization.safe_globals(list(self._kinds)):
            # What was on the host stays there; what was on a GPU goes to this process's.
            places = {f"cuda:{index}": str(self._device) for index in range(256)}
            try:
                if not _is_intact(self._path(name)):
                    raise InputError(f"{self._path(name)} was damaged during the run. Start it again.")
                return torch.load(self._path(name), places, weights_only=True)
            except torch.OutOfMemoryError:
                raise
            except (OSError, EOFError, RuntimeError, UnpicklingError) as error:
                raise InputError(f"{self._path(name)} is damaged. Delete its folder, and start again.") from error

    def discard(self, name: str) -> None:
        """Free the space of a piece that no process will load again. It still counts as done."""
        self._held.pop(name, None)
        if self._folder:
            write_whole(self._path(name), _DISCARDED)

    def _path(self, name: str) -> Path:
        assert self._folder
        return self._folder / f"{name}.pt"

    def _attempt(self, name: str, compute: Callable[[], Result], patience: float) -> tuple[Result] | None:
        """Compute and save a piece, unless it is done or another process keeps it for over `patience` seconds."""
        if self._path(name).exists():
            return None
        try:
            claim = lock_at(self._path(name).with_suffix(".lock")).acquire(patience)
        except Timeout:
            return None
        with claim:
            if self._path(name).exists():
                return None
            self.save(name, result := compute())
            return (result,)


def _drop_damaged(folder: Path) -> None:
    """So that they are computed again. If what they were made from may be discarded, all the work is."""
    with lock_at(folder / "checking.lock"):
        pieces = list(folder.glob("*.pt"))
        damaged = [path for path in pieces if not _is_intact(path)]
        if damaged and any(path.stat().st_size == len(_DISCARDED) for path in pieces):
            damaged = [path for path in pieces if path not in damaged] + damaged  # last, in case of a kill
        for path in damaged:
            path.unlink()
