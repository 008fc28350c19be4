"""Opening a video file with FFmpeg."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

from turbulence.errors import InputError
from turbulence.media.ffmpeg_frames import DECODER_OPTIONS
from turbulence.media.formats import IMAGE_SUFFIXES, VIDEO_SUFFIXES, check_size, suffix_of, unread
from turbulence.media.headers import check_canvas
from turbulence.media.reading import damaged, reading

if TYPE_CHECKING:
    from av import AVRational, VideoStream
    from av.container import InputContainer

# Containers that hold their own frames. Playlists are left out, since they make FFmpeg open other files and URLs.
_OPEN_OPTIONS = DECODER_OPTIONS | {
    "protocol_whitelist": "file",
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,mxf,asf,flv,ogg,nut,dv,gif,yuv4mpegpipe,h264,hevc,"
    "mjpeg,mpjpeg,jpeg_pipe,apng,webp_anim,pgm_pipe,ppm_pipe",
}
# Cameras' names for one plane of raw samples, in an AVI's stream format. FFmpeg knows such planes as Y800.
_RAW_PLANE = re.compile(rb"(?s)strf.{20}(Y16 |BY8 |BA81|RGGB|GRBG|GBRG|BGGR)")
_NETPBM = {b"P5": "pgm_pipe", b"P6": "ppm_pipe"}  # by their suffix, FFmpeg would take them for one picture
_GREY_16 = "Y1\0\x10"


class _Retagged(io.FileIO):
    """A file that seems to have other first bytes."""

    def __init__(self, path: Path, start: bytes) -> None:
        super().__init__(path)
        self._start = start

    def read(self, size: int | None = -1, /) -> bytes:
        position, data = self.tell(), super().read(size)
        patch = self._start[position : position + len(data)]
        return patch + data[len(patch) :]


def exact(ratio: "AVRational") -> Fraction:
    """0 if it is unset. Arithmetic between FFmpeg's own ratios is rounded to 32 bits."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


@contextmanager
def open_container(path: Path) -> Iterator["InputContainer"]:
    import av

    with ExitStack() as stack:
        with reading(path, av.FFmpegError, struct.error):
            with path.open("rb") as file:
                check_canvas(path, start := file.read(4096))
            source: str | _Retagged = f"file:{path}"
            if raw := start.startswith(b"RIFF") and _RAW_PLANE.search(start):
                source = stack.enter_context(_Retagged(path, start[: raw.start(1)] + b"Y800"))
            try:
                container = stack.enter_context(av.open(source, "r", _NETPBM.get(start[:2]), options=_OPEN_OPTIONS))
            except (av.InvalidDataError, av.ArgumentError, av.EOFError, av.MemoryError) as error:
                if suffix_of(path) not in VIDEO_SUFFIXES | IMAGE_SUFFIXES:
                    raise unread(path) from error
                raise InputError(f"{path} is truncated, corrupt, or not a video in a known format.") from error
            if raw and raw[1] == b"Y16 ":
                container.streams.video[0].codec_context.codec_tag = _GREY_16
        yield container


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
