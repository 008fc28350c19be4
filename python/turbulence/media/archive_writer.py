"""Streaming arrays out, frame by frame, to one .npz file."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from turbulence.media.outputs import draft_of, put_in_place, remove_drafts, writing


class Archive:
    """Appended arrays are stacked along a new first axis. `fixed` ones are written as they are."""

    def __init__(self, path: Path, spools: ExitStack, folder: Path) -> None:
        self.fixed: dict[str, np.ndarray] = {}
        self._path, self._spools, self._folder, self._count = path, spools, folder, 0
        self._stacks: dict[str, tuple[IO[bytes], np.ndarray]] = {}

    def append(self, **arrays: np.ndarray) -> None:
        with writing(self._path):
            for name, array in arrays.items():
                if name not in self._stacks:
                    self._stacks[name] = self._spool(), array
                self._stacks[name][0].write(array.tobytes())
        self._count += 1

    def _spool(self) -> IO[bytes]:
        """A zip file takes one member at a time, so each waits in a file of its own."""
        return self._spools.enter_context(tempfile.TemporaryFile(dir=self._folder))

    def save(self, path: Path) -> None:
        with zipfile.ZipFile(path, "w") as archive:
            for name, (spool, like) in self._stacks.items():
                header = {"descr": like.dtype.str, "fortran_order": False, "shape": (self._count, *like.shape)}
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array_header_1_0(member, header)
                    spool.seek(0)
                    shutil.copyfileobj(spool, member)
            for name, array in self.fixed.items():
                with archive.open(f"{name}.npy", "w") as member:
                    np.save(member, array)


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    """The file appears only on a clean exit."""
    with draft_of(path) as draft, ExitStack() as spools:
        remove_drafts(path)
        archive = Archive(path, spools, draft.parent)
        yield archive
        with writing(path):
            archive.save(draft)
            put_in_place(draft, path)
