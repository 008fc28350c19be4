"""From the paths that a user gives to a clip."""

import os
import re
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from turbulence.errors import InputError, listed
from turbulence.media.clip import Clip
from turbulence.media.containers import open_video
from turbulence.media.formats import (
    CLIP_SUFFIXES,
    IMAGE_SUFFIXES,
    UNREAD_PICTURES,
    UNREAD_STACKS,
    may_be_frame,
    stem_of,
    suffix_of,
    unread,
)
from turbulence.media.frame_files import choose_frames
from turbulence.media.reading import Choices, Damaged, reading
from turbulence.media.stills import STACKS, ImageFiles, is_animation, stored_frame
from turbulence.media.video import Video

_UNREAD = {*UNREAD_PICTURES, *UNREAD_STACKS}
_CLIPS = {*CLIP_SUFFIXES, *STACKS}


def open_clip(
    source: str | os.PathLike[str],
    *more: str | os.PathLike[str],
    bayer: str | None = None,
    axes: str | None = None,
    channel: int | None = None,
) -> Clip:
    """A folder of images, several image files, a stack (TIFF, SER, FITS, NumPy) or a video file.

    Args:
        bayer: The mosaic of the upright frames, "RGGB", "GRBG", "GBRG" or "BGGR", or "none" to read them as grey.
        axes: The order of a stack's axes, such as "HWT": T is time, H and W the picture, and C its channels.
        channel: The one channel to read, counted from 0.
    """
    paths, choices = [Path(each) for each in (source, *more)], Choices.of(bayer, axes, channel)
    clip = _open(paths, choices)
    if axes is not None and suffix_of(clip.files[0]) not in STACKS.keys() - {".ser"}:
        raise InputError(f"--axes is for TIFF, FITS and NumPy arrays, and {clip.files[0]} is none. Leave it out.")
    clip.paths = list(dict.fromkeys(paths + clip.files))
    return clip


def _open(paths: list[Path], choices: Choices) -> Clip:
    path, suffix = paths[0], suffix_of(paths[0])
    if len(paths) > 1:
        for each in paths:
            if _is_folder(each) or (suffix_of(each) in _CLIPS and not (may_be_frame(each) or _is_litter(each))):
                raise InputError(f"{each} is a clip of its own. Give one folder, one video, or only image files.")
        return _image_files(paths, choices, None)
    if _is_folder(path):
        with reading(path):
            return _image_files(list(path.iterdir()), choices, path)
    if suffix in _UNREAD:
        raise unread(path)
    if suffix in STACKS:
        return STACKS[suffix](path, choices)
    return ImageFiles([path], choices) if suffix in IMAGE_SUFFIXES and not is_animation(path) else Video(path, choices)


@dataclass(frozen=True)
class Input:
    """One clip of a data set."""

    stem: str
    paths: tuple[Path, ...]  # for `open_clip`


def split_inputs(paths: Iterable[str | os.PathLike[str]], axes: str | None = None) -> list[Input]:
    """Each video, folder and stack is a clip; the loose images together are one, named after their folder.

    Nothing is refused here, so that one bad input need not stop a data set. Stems may repeat.
    """
    given = list(dict.fromkeys(map(Path, paths)))
    given = [path for path in given if not _is_litter(path)] or given
    loose = [path for path in given if _is_loose(path, axes)]
    together = set(loose)
    if loose:  # a glob finds more beside frames: notes, logs, sidecars, and a camera's raw copies
        stems = {stem_of(path) for path in loose}
        given = [path for path in given if path in together or _is_footage(path, stems)]
    clips = []
    for path in given:
        whole = Path(os.path.abspath(path))  # noqa: PTH100 (names "." and "..", and keeps a link's own name)
        if path not in together:
            clips.append(Input(whole.name if os.path.isdir(path) else stem_of(whole), (path,)))  # noqa: PTH112
        elif path is loose[0]:
            clips.append(Input(whole.parent.name if len(loose) > 1 else stem_of(whole), tuple(loose)))
    return clips


def _is_litter(path: Path) -> bool:
    return path.name.startswith("._") or path.name.lower() in ("thumbs.db", "desktop.ini", ".ds_store")


def _is_footage(path: Path, frame_stems: set[str]) -> bool:
    suffix = suffix_of(path)
    if suffix in UNREAD_PICTURES:
        return stem_of(path) not in frame_stems
    if not os.path.isfile(path) or suffix in _CLIPS | _UNREAD:  # noqa: PTH113
        return True
    try:
        with open_video(path):
            return True
    except InputError:
        return False


def _is_loose(path: Path, axes: str | None) -> bool:
    """Whether it is a file of one frame."""
    if not (may_be_frame(path) and os.path.isfile(path)):  # noqa: PTH113
        return False
    try:
        return len(open_clip(path, axes=axes)) == 1 if suffix_of(path) in STACKS else not is_animation(path)
    except Damaged:  # a damaged TIFF is most likely a frame, and any other a stack
        return suffix_of(path) in IMAGE_SUFFIXES
    except InputError:
        return False


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sort as people count, whatever the case.

    >>> sorted(["f10.png", "F9.png", "f1.png"], key=natural_key)
    ['f1.png', 'F9.png', 'f10.png']
    """
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if part.isdecimal() else part for part in parts], name


def _image_files(paths: list[Path], choices: Choices, folder: Path | None) -> ImageFiles:
    found = [path for path in paths if may_be_frame(path) and not _is_folder(path)]
    others = [path for path in paths if suffix_of(path) in _UNREAD and not _is_litter(path)]
    if len(found) < min(len(others), 2):  # beside two frames or more, they are a camera's second copies
        raise unread(min(others))
    if not found:
        kinds = "PNG, JPEG, TIFF, BMP, WebP, PGM, PPM, FITS or NumPy image"
        if folder is None:
            raise InputError(f"None of the {len(paths)} files is a {kinds}.")
        raise InputError(
            f"{folder} holds no {kinds}. If it holds clips, give {folder / '*'} and an output with {{stem}} in it."
        )
    files = choose_frames(found, lambda path: stored_frame(path, choices).blank(), of_folder=folder is not None)
    clip = ImageFiles(files, choices)
    if skipped := sorted({*found} - {*files}):
        clip.remarks.append(f"Skipped as previews, copies or strays: {listed(skipped)}.")
    return clip


def _is_folder(path: Path) -> bool:
    """Whether the path is a folder rather than a file. It must be one of the two."""
    with reading(path):
        mode = path.stat().st_mode
    if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
        raise InputError(f"{path} is a pipe or a device. Save the footage to a file first.")
    return stat.S_ISDIR(mode)
