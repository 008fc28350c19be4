"""Which files are taken, and how large they may be."""

import os
from pathlib import Path

from turbulence.errors import InputError

TIFF_SUFFIXES = frozenset({".tif", ".tiff"})
WRITTEN_IMAGE_SUFFIXES = TIFF_SUFFIXES | {".png", ".jpg", ".jpeg", ".bmp"}
IMAGE_SUFFIXES = WRITTEN_IMAGE_SUFFIXES | {".pgm", ".ppm", ".pnm", ".webp"}
FITS_SUFFIXES = frozenset({".fits", ".fit", ".fts", ".fz", ".fits.gz", ".fit.gz", ".fts.gz"})
FRAME_SUFFIXES = IMAGE_SUFFIXES | FITS_SUFFIXES | {".npy"}  # the files that may each be one frame
WRITTEN_VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi"})
VIDEO_SUFFIXES = WRITTEN_VIDEO_SUFFIXES | {
    *(".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".vob", ".mxf", ".wmv", ".asf", ".flv", ".ogv", ".3gp", ".nut", ".dv"),
    *(".gif", ".apng", ".y4m", ".h264", ".264", ".hevc", ".h265", ".265", ".mjpeg", ".mjpg"),
}
CLIP_SUFFIXES = VIDEO_SUFFIXES | {".ser"}  # the files that are never one frame among others
# Footage that is not read. Taken for video, it might give one tile or a preview.
UNREAD_PICTURES = frozenset(
    {".heic", ".heif", ".avif", ".jxl", ".jp2", ".exr", ".xisf", ".dcm", ".dpx"}
    | {".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"}
)
UNREAD_STACKS = {".mat": "MATLAB", ".nc": "NetCDF", ".pt": "PyTorch", ".cine": "Phantom", ".seq": "camera sequence"}
UNREAD_STACKS |= dict.fromkeys((".h5", ".hdf5", ".hdf", ".he5"), "HDF")

MAX_SIDE = 32_768
MAX_PIXELS = 200_000_000
MAX_GIF_PIXELS = 50_000_000  # a few bytes can claim a canvas, which is then drawn in full for each frame
MAX_FRAMES = 1_000_000

Output = str | Path  # only text can name a folder, since Path drops the trailing slash


def suffix_of(path: Path) -> str:
    """
    >>> [suffix_of(Path(name)) for name in ("a.1.PNG", "a.fits.gz")]
    ['.png', '.fits.gz']
    """
    return "".join(path.suffixes[-2:] if path.suffix.lower() == ".gz" else [path.suffix]).lower()


def stem_of(path: Path) -> str:
    return path.name[: len(path.name) - len(suffix_of(path))]


def unread(path: Path) -> InputError:
    suffix = suffix_of(path)
    if suffix in UNREAD_PICTURES:
        return InputError(f"{path}: {suffix} pictures are not read. Convert them to PNG or TIFF.")
    kind = f"{UNREAD_STACKS[suffix]} files ({suffix})" if suffix in UNREAD_STACKS else f"{suffix or 'such'} files"
    return InputError(f"{path}: {kind} are not read. Save the frames as .npy or TIFF, or as MP4 or MKV video.")


def may_be_frame(path: Path) -> bool:
    """Hidden files are litter even with an image's suffix: macOS leaves a `._name` beside each file on some disks."""
    return suffix_of(path) in FRAME_SUFFIXES and not path.name.startswith(".")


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
    if suffix not in WRITTEN_IMAGE_SUFFIXES:
        raise InputError(
            f"{output}: {f'{suffix} files are not written' if suffix else 'the output has no suffix'}. End it in "
            ".png, .tif, .jpg or .bmp for one picture, .mp4, .mov, .mkv, .avi or .webm for video, or / for a folder."
        )
    return False


def check_count(path: Path, count: int) -> None:
    if count > MAX_FRAMES:
        raise InputError(f"{path} begins a clip of more than {MAX_FRAMES:,} frames, the limit. Split it.")


def check_size(path: Path, width: int, height: int, most: int = MAX_PIXELS) -> None:
    """Refuse a header that asks for more pixels than any camera has."""
    if max(width, height) > MAX_SIDE or width * height > most:
        raise InputError(
            f"{path} is {width} x {height}; the limit is {MAX_SIDE} pixels a side and {most // 10**6} megapixels."
        )
