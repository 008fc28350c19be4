"""From the paths that a user gives to a clip."""

import os
import re
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from turbulence.errors import InputError
from turbulence.media.clip import Clip
from turbulence.media.formats import FRAME_FAMILIES, IMAGE_SUFFIXES, UNREAD_SUFFIXES, VIDEO_SUFFIXES, may_be_frame
from turbulence.media.reading import reading
from turbulence.media.stills import STACKS, ImageFiles
from turbulence.media.video import Video


def open_clip(source: str | os.PathLike[str], *more: str | os.PathLike[str]) -> Clip:
    """A folder of images, several image files, a stack (TIFF, SER, FITS, NumPy) or a video file."""
    path = Path(source)
    if more:
        paths = [path, *map(Path, more)]
        for each in paths:
            if _is_folder(each) or (
                each.suffix.lower() in {*VIDEO_SUFFIXES, *STACKS} and not _is_frame_or_litter(each)
            ):
                raise InputError(f"{each} is a clip of its own. Give one folder, one video, or only image files.")
        return _image_files(paths, f"None of the {len(paths)} files is a")
    if _is_folder(path):
        with reading(path):
            way_out = f" If it holds clips, give {path / '*'} and an output with {{stem}} in it."
            return _image_files(list(path.iterdir()), f"{path} holds no", way_out)
    if path.suffix.lower() in UNREAD_SUFFIXES:
        raise _unread(path)
    if path.suffix.lower() in STACKS:
        return STACKS[path.suffix.lower()](path)
    return ImageFiles([path]) if path.suffix.lower() in IMAGE_SUFFIXES else Video(path)


@dataclass(frozen=True)
class Input:
    """One clip of a data set."""

    stem: str
    paths: tuple[Path, ...]  # for `open_clip`


def split_inputs(paths: Iterable[str | os.PathLike[str]]) -> list[Input]:
    """Each video, folder and stack is a clip; the loose images together are one, named after their folder.

    Nothing is refused here, so that one bad input need not stop a data set. Stems may repeat.
    """
    given = list(dict.fromkeys(map(Path, paths)))
    given = [path for path in given if not _is_litter(path)] or given
    loose = [path for path in given if _is_loose(path)]
    together = set(loose)
    if loose:  # what else a glob finds beside frames is no footage: notes, logs, sidecars
        given = [path for path in given if path in together or _is_clip(path)]
    clips = []
    for path in given:
        whole = Path(os.path.abspath(path))  # noqa: PTH100 (names "." and "..", and keeps a link's own name)
        if path not in together:
            clips.append(Input(whole.name if os.path.isdir(path) else whole.stem, (path,)))  # noqa: PTH112
        elif path is loose[0]:
            clips.append(Input(whole.parent.name if len(loose) > 1 else whole.stem, tuple(loose)))
    return clips


def _is_litter(path: Path) -> bool:
    return path.name.startswith("._") or path.name.lower() in ("thumbs.db", "desktop.ini", ".ds_store")


def _is_frame_or_litter(path: Path) -> bool:
    return may_be_frame(path) or _is_litter(path)


def _is_clip(path: Path) -> bool:
    return not os.path.isfile(path) or path.suffix.lower() in {*VIDEO_SUFFIXES, *STACKS}  # noqa: PTH113


def _is_loose(path: Path) -> bool:
    """Whether it is a file of one frame."""
    if not (may_be_frame(path) and os.path.isfile(path)):  # noqa: PTH113
        return False
    try:
        return path.suffix.lower() not in STACKS or len(open_clip(path)) == 1
    except InputError:  # a damaged TIFF is most likely a frame, and any other a stack
        return path.suffix.lower() in IMAGE_SUFFIXES


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sort as people count, whatever the case.

    >>> sorted(["f10.png", "F9.png", "f1.png"], key=natural_key)
    ['f1.png', 'F9.png', 'f10.png']
    """
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if part.isdecimal() else part for part in parts], name


def _image_files(paths: list[Path], complaint: str, way_out: str = "") -> ImageFiles:
    """The commonest family of files is the footage: a stray array or preview beside it is not."""
    found = [path for path in paths if may_be_frame(path) and not _is_folder(path)]
    files = max(([path for path in found if path.suffix.lower() in family] for family in FRAME_FAMILIES), key=len)
    unread = [path for path in paths if path.suffix.lower() in UNREAD_SUFFIXES and not _is_litter(path)]
    if len(files) < min(len(unread), 2):  # beside two frames or more, they are a camera's second copies
        raise _unread(min(unread))
    if not files:
        raise InputError(f"{complaint} PNG, JPEG, TIFF, BMP, FITS or NumPy image.{way_out}")
    return ImageFiles(sorted(files, key=lambda path: natural_key(str(path))))


def _unread(path: Path) -> InputError:
    return InputError(f"{path}: {path.suffix.lower()} pictures are not read. Convert them to PNG or TIFF.")


def _is_folder(path: Path) -> bool:
    """Whether the path is a folder rather than a file. It must be one of the two."""
    with reading(path):
        mode = path.stat().st_mode
    if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
        raise InputError(f"{path} is a pipe or a device. Save the footage to a file first.")
    return stat.S_ISDIR(mode)
