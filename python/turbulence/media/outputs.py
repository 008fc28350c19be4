"""Writing an output whole or not at all, and knowing beforehand that it can be written."""

import os
import re
import secrets
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from turbulence.errors import InputError
from turbulence.media.formats import IMAGE_SUFFIXES, Output, may_be_frame, names_folder

_FRAME_NAME = re.compile(r"[0-9]{6}\.(png|tif)")


def check_outputs(outputs: Sequence[Output], inputs: Sequence[Path], overwrite: bool) -> None:
    """Refuse outputs that cannot or must not be written. `inputs` are the files read, and their folder if given."""
    seen: dict[str, Output] = {}
    for output in outputs:
        path = Path(output)
        with writing(output), draft_of(output) as draft:
            if names_folder(output):
                _check_folder(path, inputs, overwrite)
            else:
                _check_apart(path, inputs)
                _check_replaceable(path, overwrite)
            draft.touch(exist_ok=False)
        name = str(_target(path)).casefold()  # names that differ only in case are one file on macOS and Windows
        if name in seen:
            raise InputError(f"{seen[name]} and {output} are the same file. Give each output its own name.")
        seen[name] = output


def is_written(output: Output) -> bool:
    """Whether a finished output is there."""
    if names_folder(output):
        return any(Path(output, name).is_file() for name in ("000000.png", "000000.tif"))
    return Path(output).is_file()


def frames_in(folder: Path) -> list[Path]:
    """The files that are named as written frames are, in order."""
    return sorted(path for path in folder.iterdir() if _FRAME_NAME.fullmatch(path.name))


def write_whole(path: Path, data: bytes) -> None:
    """Write a hidden file beside the target, then rename it."""
    with writing(path), draft_of(path) as draft:
        draft.write_bytes(data)
        put_in_place(draft, path)


def put_in_place(draft: Path, path: Path) -> None:
    """Rename a draft once it is on the disk. A symbolic link is followed, not replaced."""
    if draft.is_file():
        sync(draft)
    draft.replace(_target(path))


def sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def writing(output: Output) -> Iterator[None]:
    """Turn the system's errors into one line that names the output."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{output} can't be written: {error.strerror or error}.") from error


@contextmanager
def draft_of(output: Output) -> Iterator[Path]:
    """An unused hidden name on the output's disk. Short of a kill, nothing of that name is left."""
    folder, prefix = _drafts(output)
    draft = folder / f"{prefix}{secrets.token_hex(4)}.part"
    if not folder.is_dir():
        raise InputError(f"{output} can't be written: there is no folder {folder}.")
    try:
        yield draft
    finally:
        _remove(draft)


def remove_drafts(output: Output) -> None:
    """Clear what killed writers of this output have left."""
    folder, prefix = _drafts(output)
    for place in {folder, _target(Path(output)).parent}:
        for draft in place.glob(f"{prefix}*.part"):
            _remove(draft)


def _drafts(output: Output) -> tuple[Path, str]:
    """Where an output's drafts lie, and how their names begin. A folder that exists may be a disk of its own."""
    target = _target(Path(output))
    folder = target if names_folder(output) and os.path.isdir(target) else target.parent  # noqa: PTH112 (never raises)
    return folder, f".turbulence-{zlib.crc32(os.fsencode(target.name)):08x}-"


def _remove(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft, ignore_errors=True)
    else:
        draft.unlink(missing_ok=True)


def _target(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises RuntimeError on a loop of links, before Python 3.13


def _check_folder(folder: Path, inputs: Sequence[Path], overwrite: bool) -> None:
    try:
        pictures = [path for path in folder.iterdir() if may_be_frame(path) and path.suffix.lower() in IMAGE_SUFFIXES]
    except FileNotFoundError:
        return
    homes = {path if path.is_dir() else _target(path).parent for path in inputs if path.is_dir() or may_be_frame(path)}
    if any(folder.samefile(home) for home in homes):
        raise InputError(f"{folder} holds the input's frames, which are never written over. Choose another folder.")
    if pictures and not overwrite:
        raise InputError(f"{folder} already holds pictures. Give --overwrite to replace its numbered frames.")
    if any(path.is_dir() for path in frames_in(folder)):
        raise InputError(f"{folder} can't be written: a folder in it is named like a frame.")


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
