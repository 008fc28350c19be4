"""Which files are taken, and how large they may be."""

from pathlib import Path

from turbulence.errors import InputError

TIFF_SUFFIXES = frozenset({".tif", ".tiff"})
IMAGE_SUFFIXES = TIFF_SUFFIXES | {".png", ".jpg", ".jpeg", ".bmp"}
VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".mpg", ".mxf", ".wmv"})

MAX_SIDE = 32_768
MAX_PIXELS = 200_000_000
MAX_FRAMES = 1_000_000


def check_size(path: Path, width: int, height: int) -> None:
    """Refuse a header that asks for more pixels than any camera has."""
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise InputError(
            f"{path} is {width} x {height}; the limit is {MAX_SIDE} pixels a side and {MAX_PIXELS // 10**6} megapixels."
        )
