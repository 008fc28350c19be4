"""Which files are taken, and how large they may be."""

import os
from pathlib import Path

from turbulence.errors import InputError

TIFF_SUFFIXES = frozenset({".tif", ".tiff"})
IMAGE_SUFFIXES = TIFF_SUFFIXES | {".png", ".jpg", ".jpeg", ".bmp"}
FITS_SUFFIXES = frozenset({".fits", ".fit", ".fts", ".fz"})
FRAME_FAMILIES = (FITS_SUFFIXES, IMAGE_SUFFIXES, frozenset({".npy"}))  # the files that may each be one frame
VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".mpg", ".mxf", ".wmv"})

MAX_SIDE = 32_768
MAX_PIXELS = 200_000_000
MAX_FRAMES = 1_000_000

Output = str | Path  # only text can name a folder, since Path drops the trailing slash


def may_be_frame(path: Path) -> bool:
    """Hidden files are litter even with an image's suffix: macOS leaves a `._name` beside each file on some disks."""
    return any(path.suffix.lower() in family for family in FRAME_FAMILIES) and not path.name.startswith(".")


def names_folder(output: Output) -> bool:
    return str(output).endswith(("/", os.sep))


def wants_video(output: Output) -> bool:
    """Whether an output takes many frames rather than one.

    >>> [wants_video(name) for name in ("a.MP4", "frames/", "a.png")]
    [True, True, False]
    """
    return names_folder(output) or Path(output).suffix.lower() in VIDEO_SUFFIXES


def check_count(path: Path, count: int) -> None:
    if count > MAX_FRAMES:
        raise InputError(f"{path} begins a clip of more than {MAX_FRAMES:,} frames, the limit. Split it.")


def check_size(path: Path, width: int, height: int) -> None:
    """Refuse a header that asks for more pixels than any camera has."""
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise InputError(
            f"{path} is {width} x {height}; the limit is {MAX_SIDE} pixels a side and {MAX_PIXELS // 10**6} megapixels."
        )
