"""Image files, one frame each."""

import mmap
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from turbulence.errors import InputError
from turbulence.media.clip import Clip
from turbulence.media.ffmpeg_frames import DECODER_OPTIONS, to_array
from turbulence.media.fits import Fits
from turbulence.media.formats import FITS_SUFFIXES, TIFF_SUFFIXES, check_size, suffix_of
from turbulence.media.headers import still_header
from turbulence.media.npy import Npy, Npz
from turbulence.media.playback import Playback
from turbulence.media.reading import Choices, Damaged, attempt, damaged, reading
from turbulence.media.samples import Samples
from turbulence.media.ser import Ser
from turbulence.media.still_tags import read_tags
from turbulence.media.tiff import TiffStack

MAX_FILE_BYTES = 2_000_000_000  # the file is one packet, whose size is a C int

STACKS: dict[str, Callable[[Path, Choices], Clip]] = {
    **dict.fromkeys(TIFF_SUFFIXES, TiffStack),
    **dict.fromkeys(FITS_SUFFIXES, Fits),
    ".ser": Ser,
    ".npy": Npy,
    ".npz": Npz,
}


class ImageFiles(Clip):
    """A clip with one file for each frame."""

    def __init__(self, files: list[Path], choices: Choices) -> None:
        super().__init__(files, len(files), choices=choices)

    def playback(self, frames: slice) -> Playback:
        path = self.files[self._indices(frames)[0]]
        if suffix_of(path) not in STACKS:
            return read_tags(path)
        with suppress(Damaged):
            return _stack(path, self._choices).playback(slice(None))
        return Playback()

    def name(self, index: int) -> str:
        return str(self.files[index])

    def file_names(self, indices: list[int]) -> list[str]:
        return [self.name(index) for index in indices]

    def _decode(self, indices: Sequence[int]) -> Iterator[Samples | Damaged]:
        return (attempt(partial(stored_frame, choices=self._choices), self.files[index]) for index in indices)


def read_still(path: str | Path) -> np.ndarray:
    """The frame in a picture file, or in a TIFF, FITS or NumPy file that holds only one."""
    return next(iter(ImageFiles([Path(path)], Choices())))


def stored_frame(path: Path, choices: Choices) -> Samples:
    if suffix_of(path) not in STACKS:
        return Samples(_decode_with_ffmpeg(path))
    stack = _stack(path, choices)
    if len(stack) > 1:
        raise InputError(f"{path} has {len(stack)} frames, so it is a clip and not a frame. Give it on its own.")
    return stack.only()


def is_animation(path: Path) -> bool:
    """Whether a picture file holds several frames. If it can't be read, reading it will tell why."""
    with suppress(OSError, ValueError, struct.error), path.open("rb") as file:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            header = still_header(data)
        return header is not None and header.animated
    return False


def _stack(path: Path, choices: Choices) -> Clip:
    return STACKS[suffix_of(path)](path, replace(choices, single=True))


def _decode_with_ffmpeg(path: Path) -> np.ndarray:
    """OpenCV's decoders would print to stderr and fill a damaged JPEG with grey; FFmpeg's are silent and strict."""
    import av

    with reading(path, av.FFmpegError, struct.error):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than {MAX_FILE_BYTES // 10**9} GB, the limit for one image file.")
        data = path.read_bytes()
        header = still_header(data)
        if header is None:
            raise Damaged(f"{path} is not a PNG, JPEG, BMP, WebP, PGM or PPM image." if data else f"{path} is empty.")
        check_size(path, header.width, header.height)
        if header.animated:
            raise InputError(f"{path} has several frames, so it is a clip and not a frame. Give it on its own.")
        if not header.complete:
            raise damaged(path)
        decoder = av.CodecContext.create(header.codec, "r")
        assert isinstance(decoder, av.VideoCodecContext)
        decoder.options = {**DECODER_OPTIONS, "err_detect": "crccheck+explode"}
        decoder.thread_count = 1  # threads would only share out frames
        frames = decoder.decode(av.Packet(data))
        if not frames:
            raise damaged(path)
        return to_array(frames[0])
