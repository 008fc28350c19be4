"""Opening a video file with FFmpeg."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

from turbulence.errors import InputError
from turbulence.media.ffmpeg_frames import DECODER_OPTIONS
from turbulence.media.formats import check_size
from turbulence.media.reading import damaged, reading

if TYPE_CHECKING:
    from av import AVRational, VideoStream
    from av.container import InputContainer

# Containers that hold their own frames. Playlists are left out, since they make FFmpeg open other files and URLs.
_OPEN_OPTIONS = DECODER_OPTIONS | {
    "protocol_whitelist": "file",
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,mxf,asf,flv,ogg,nut,dv,gif,yuv4mpegpipe,h264,hevc",
}


def exact(ratio: "AVRational") -> Fraction:
    """0 if it is unset. Arithmetic between FFmpeg's own ratios is rounded to 32 bits."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


def open_container(path: Path) -> "InputContainer":
    import av

    with reading(path, av.FFmpegError):
        try:
            return av.open(f"file:{path}", options=_OPEN_OPTIONS)
        except (av.InvalidDataError, av.ArgumentError, av.EOFError, av.MemoryError) as error:
            raise InputError(f"{path} is truncated, corrupt, or not a video in a known format.") from error


@contextmanager
def open_video(path: Path) -> Iterator[tuple["InputContainer", "VideoStream"]]:
    """A file and its main video stream. FFmpeg's errors inside the block become `InputError`."""
    import av

    with reading(path, av.FFmpegError, struct.error), open_container(path) as container:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise InputError(f"{path} has no video stream that can be decoded.")
        check_size(path, stream.codec_context.width, stream.codec_context.height)
        try:
            yield container, stream
        except av.MemoryError as error:  # how FFmpeg refuses an absurd size in an index
            raise damaged(path) from error
