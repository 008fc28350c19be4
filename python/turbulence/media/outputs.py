"""Writing a file whole or not at all, and knowing beforehand that it can be written."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path

from turbulence.errors import InputError
from turbulence.media.formats import IMAGE_SUFFIXES


def check_outputs(outputs: Sequence[Path], inputs: Sequence[Path], overwrite: bool) -> None:
    """Refuse outputs that cannot or must not be written. `inputs` are the files read, and their folder if given."""
    for path in outputs:
        with _draft_of(path) as draft:
            _check_apart(path, inputs)
            _check_replaceable(path, overwrite)
            draft.touch(exist_ok=False)
    for first, second in combinations(outputs, 2):
        # Names that differ only in case are one file on macOS and Windows.
        if str(_target(first)).casefold() == str(_target(second)).casefold():
            raise InputError(f"{first} and {second} are the same file. Give each output its own name.")


def write_whole(path: Path, data: bytes) -> None:
    """Write a hidden file beside the target, then rename it. A symbolic link is followed, not replaced."""
    with _draft_of(path) as draft:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(_target(path))


def _target(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises RuntimeError on a loop of links, before Python 3.13


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """An unused name in the target's folder. Whatever happens, no file of that name is left."""
    draft = _target(path).parent / f".turbulence-{secrets.token_hex(8)}.part"
    try:
        if not draft.parent.is_dir():
            raise InputError(f"{path} can't be written: there is no folder {draft.parent}.")
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path} can't be written: {error.strerror}.") from error


def _check_apart(path: Path, inputs: Sequence[Path]) -> None:
    """Compare files rather than names, which sees through links and through disks that ignore case."""
    if path.exists() and not path.is_dir() and any(path.samefile(each) for each in inputs):
        raise InputError(f"{path} is one of the inputs, and is never written over. Choose another output.")
    for name in (path, _target(path)):
        if name.suffix.lower() in IMAGE_SUFFIXES and any(name.parent.samefile(each) for each in inputs):
            raise InputError(
                f"{path} is inside the input folder, where the next run would read it as a frame. Put it elsewhere."
            )


def _check_replaceable(path: Path, overwrite: bool) -> None:
    try:
        path.stat()
    except FileNotFoundError:
        return
    if not path.is_file():
        raise InputError(f"{path} can't be written: it is a {'folder' if path.is_dir() else 'device or a pipe'}.")
    if not overwrite:
        raise InputError(f"{path} already exists. Give --overwrite to replace it.")
    if not os.access(path, os.W_OK):
        raise InputError(f"{path} can't be written: it is read-only.")
