"""Video files, through PyAV."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from turbulence.errors import InputError
from turbulence.media.clip import Clip
from turbulence.media.ffmpeg_frames import DECODER_OPTIONS, to_array
from turbulence.media.formats import MAX_FRAMES, check_size
from turbulence.media.headers import promised_length
from turbulence.media.reading import reading

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import InputContainer

# Containers that hold their own frames. Playlists are left out, since they make FFmpeg open other files and URLs.
_OPEN_OPTIONS = DECODER_OPTIONS | {
    "protocol_whitelist": "file",
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,mxf,asf,flv,ogg,nut,dv,gif,yuv4mpegpipe,h264,hevc",
}


class Video(Clip):
    """The main video stream of a file. Opening it reads through the file to count the frames, but decodes none."""

    def __init__(self, path: Path) -> None:
        with _open(path) as (container, stream):
            count, last_is_partial = 0, False
            for packet in islice(container.demux(stream), MAX_FRAMES + 1):
                if packet.size:
                    count += not packet.is_discard  # an edit list hides frames that others depend on
                    last_is_partial = packet.is_corrupt
            indexed_length = max((entry.pos + entry.size for entry in stream.index_entries), default=0)
            with path.open("rb") as file:
                too_short = path.stat().st_size < max(indexed_length, promised_length(file))
        if not count:
            raise InputError(f"{path} is truncated or empty: it holds no frame.")
        super().__init__([path], count, cut_short=last_is_partial or too_short)

    def _decode(self, indices: range) -> Iterator[np.ndarray]:
        for frame in islice(self._intact_frames(indices.start), indices.start, indices.stop, indices.step):
            yield to_array(frame)

    def _intact_frames(self, start: int) -> Iterator["VideoFrame"]:
        with _open(self.files[0]) as (container, stream):
            stream.codec_context.options = dict(DECODER_OPTIONS)
            stream.thread_type = "AUTO"
            for index, frame in enumerate(container.decode(stream)):
                if frame.is_corrupt and index >= start:
                    raise InputError(f"{self.name(index)} is truncated or corrupt. Avoid it with --frames.")
                yield frame


@contextmanager
def _open(path: Path) -> Iterator[tuple["InputContainer", "VideoStream"]]:
    import av

    with reading(path, av.FFmpegError, struct.error):
        try:
            container = av.open(f"file:{path}", options=_OPEN_OPTIONS, metadata_errors="ignore")
        except (av.InvalidDataError, av.ArgumentError, av.EOFError) as error:
            raise InputError(f"{path} is truncated, corrupt, or not a video in a known format.") from error
        with container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                raise InputError(f"{path} has no video stream that can be decoded.")
            check_size(path, stream.width, stream.height)
            yield container, stream
