"""Which files are taken, and how large they may be."""

import os
from pathlib import Path

from turbulence.errors import InputError

TIFF_SUFFIXES = frozenset({".tif", ".tiff"})
IMAGE_SUFFIXES = TIFF_SUFFIXES | {".png", ".jpg", ".jpeg", ".bmp"}
FITS_SUFFIXES = frozenset({".fits", ".fit", ".fts", ".fz"})
FRAME_FAMILIES = (FITS_SUFFIXES, IMAGE_SUFFIXES, frozenset({".npy"}))  # the files that may each be one frame
FRAME_SUFFIXES = frozenset().union(*FRAME_FAMILIES)
WRITTEN_VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi"})
VIDEO_SUFFIXES = WRITTEN_VIDEO_SUFFIXES | {".mts", ".m2ts", ".mpg", ".mxf", ".wmv"}
CLIP_SUFFIXES = VIDEO_SUFFIXES | {".ser"}  # the files that are never one frame among others
# Pictures that are not read. Taken for video, they would seem corrupt, or give one tile or a preview.
UNREAD_SUFFIXES = frozenset(
    {".webp", ".heic", ".heif", ".avif", ".jxl", ".jp2", ".exr", ".pgm", ".ppm", ".xisf"}
    | {".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"}
)

MAX_SIDE = 32_768
MAX_PIXELS = 200_000_000
MAX_FRAMES = 1_000_000

Output = str | Path  # only text can name a folder, since Path drops the trailing slash


def may_be_frame(path: Path) -> bool:
    """Hidden files are litter even with an image's suffix: macOS leaves a `._name` beside each file on some disks."""
    return path.suffix.lower() in FRAME_SUFFIXES and not path.name.startswith(".")


def names_folder(output: Output) -> bool:
    return str(output).endswith(("/", os.sep))


def wants_video(output: Output) -> bool:
    """Whether an output takes many frames rather than one. One that can take neither is refused.

    >>> [wants_video(name) for name in ("a.MP4", "frames/", "a.png")]
    [True, True, False]
    """
    suffix = Path(output).suffix.lower()
    if names_folder(output) or suffix in WRITTEN_VIDEO_SUFFIXES:
        return True
    if suffix not in IMAGE_SUFFIXES:
        raise InputError(
            f"{output}: {f'{suffix} files are not written' if suffix else 'the output has no suffix'}. End it in "
            ".png, .tif, .jpg or .bmp for one picture, .mp4, .mov, .mkv, .avi or .webm for video, or / for a folder."
        )
    return False


def check_count(path: Path, count: int) -> None:
    if count > MAX_FRAMES:
        raise InputError(f"{path} begins a clip of more than {MAX_FRAMES:,} frames, the limit. Split it.")


def check_size(path: Path, width: int, height: int) -> None:
    """Refuse a header that asks for more pixels than any camera has."""
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise InputError(
            f"{path} is {width} x {height}; the limit is {MAX_SIDE} pixels a side and {MAX_PIXELS // 10**6} megapixels."
        )
