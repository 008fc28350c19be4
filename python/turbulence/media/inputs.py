"""From the paths that a user gives to a clip."""

import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path

from turbulence.errors import InputError
from turbulence.media.clip import Clip
from turbulence.media.formats import IMAGE_SUFFIXES, TIFF_SUFFIXES, VIDEO_SUFFIXES
from turbulence.media.reading import reading
from turbulence.media.stills import ImageFiles
from turbulence.media.tiff import TiffStack
from turbulence.media.video import Video


def open_clip(source: str | os.PathLike[str], *more: str | os.PathLike[str]) -> Clip:
    """A folder of images, several image files, a multi-page TIFF or a video file. No frame is decoded yet."""
    path = Path(source)
    if more:
        paths = [path, *map(Path, more)]
        for each in paths:
            if _is_folder(each) or each.suffix.lower() in VIDEO_SUFFIXES:
                raise InputError(f"{each} is a clip of its own. Give one folder, one video, or only image files.")
        return _image_files(paths, f"None of the {len(paths)} files is a")
    if _is_folder(path):
        with reading(path):
            return _image_files(path.iterdir(), f"{path} holds no")
    if path.suffix.lower() in TIFF_SUFFIXES:
        return TiffStack(path)
    return ImageFiles([path]) if path.suffix.lower() in IMAGE_SUFFIXES else Video(path)


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sort as people count, whatever the case.

    >>> sorted(["f10.png", "F9.png", "f1.png"], key=natural_key)
    ['f1.png', 'F9.png', 'f10.png']
    """
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if part.isdecimal() else part for part in parts], name


def _image_files(paths: Iterable[Path], complaint: str) -> ImageFiles:
    """Hidden files are litter even with an image's suffix: macOS leaves a `._name` beside each file on some disks."""
    images = [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")]
    files = [path for path in images if not _is_folder(path)]
    if not files:
        raise InputError(f"{complaint} PNG, JPEG, TIFF or BMP image.")
    return ImageFiles(sorted(files, key=lambda path: natural_key(str(path))))


def _is_folder(path: Path) -> bool:
    """Whether the path is a folder rather than a file. It must be one of the two."""
    with reading(path):
        mode = path.stat().st_mode
    if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
        raise InputError(f"{path} is a pipe or a device. Save the footage to a file first.")
    return stat.S_ISDIR(mode)
