"""Image files, one frame each."""

import struct
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from turbulence.errors import InputError
from turbulence.media.clip import Clip
from turbulence.media.ffmpeg_frames import DECODER_OPTIONS, to_array
from turbulence.media.fits import Fits
from turbulence.media.formats import FITS_SUFFIXES, TIFF_SUFFIXES, check_size
from turbulence.media.headers import still_header
from turbulence.media.npy import Npy, Npz
from turbulence.media.reading import Damaged, attempt, damaged, reading
from turbulence.media.samples import Samples
from turbulence.media.ser import Ser
from turbulence.media.tiff import TiffStack

MAX_FILE_BYTES = 2_000_000_000  # the file is one packet, whose size is a C int

STACKS: dict[str, Callable[[Path], Clip]] = {
    **dict.fromkeys(TIFF_SUFFIXES, TiffStack),
    **dict.fromkeys(FITS_SUFFIXES, Fits),
    ".ser": Ser,
    ".npy": Npy,
    ".npz": Npz,
}


class ImageFiles(Clip):
    """A clip with one file for each frame."""

    def __init__(self, files: list[Path]) -> None:
        super().__init__(files, len(files))

    def name(self, index: int) -> str:
        return str(self.files[index])

    def file_names(self, indices: list[int]) -> list[str]:
        return [self.name(index) for index in indices]

    def _decode(self, indices: Sequence[int]) -> Iterator[Samples | Damaged]:
        return (attempt(_samples, self.files[index]) for index in indices)


def read_still(path: str | Path) -> np.ndarray:
    """The frame in a PNG, JPEG or BMP file, or in a TIFF, FITS or NumPy file that holds only one."""
    return next(iter(ImageFiles([Path(path)])))


def _samples(path: Path) -> Samples:
    if path.suffix.lower() not in STACKS:
        return Samples(_decode_with_ffmpeg(path))
    stack = STACKS[path.suffix.lower()](path)
    if len(stack) > 1:
        raise InputError(f"{path} has {len(stack)} frames, so it is a clip and not a frame. Give it on its own.")
    return stack.only()


def _decode_with_ffmpeg(path: Path) -> np.ndarray:
    """OpenCV's decoders would print to stderr and fill a damaged JPEG with grey; FFmpeg's are silent and strict."""
    import av

    with reading(path, av.FFmpegError, struct.error):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than {MAX_FILE_BYTES // 10**9} GB, the limit for one image file.")
        data = path.read_bytes()
        header = still_header(data)
        if header is None:
            raise Damaged(f"{path} is not a PNG, JPEG or BMP image." if data else f"{path} is empty.")
        check_size(path, header.width, header.height)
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
