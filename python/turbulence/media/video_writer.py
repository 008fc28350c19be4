"""Frames into a video file, through PyAV."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from turbulence.errors import InputError
from turbulence.media.containers import exact
from turbulence.media.encoders import Encoder, choose_encoder, container_of
from turbulence.media.ffmpeg_frames import from_array
from turbulence.media.playback import Playback
from turbulence.media.precision import check_levels
from turbulence.media.sound import Timed, add_sound

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import OutputContainer


@contextmanager
def encode_video(
    path: Path,
    draft: Path,
    like: np.ndarray,
    footage: np.ndarray,
    playback: Playback,
    codec: str | None,
    crf: float | None,
) -> Iterator[Callable[[np.ndarray], None]]:
    """Gives a function that adds a frame to `draft`, a file of the kind that `path` names.

    The frames have the shape and dtype of `like`, and values like those of `footage`.
    """
    import av

    kind, encoder = container_of(path), choose_encoder(path, like, playback.colour, codec, crf)
    if like.dtype.kind == "f":
        raise InputError(f"{path} can't hold floats. Write a folder, which gets TIFFs, or give --bit-depth 16.")
    check_levels(path, footage, min(av.VideoFormat(encoder.pixel_format).components[0].bits, 8 * like.itemsize))
    # The index goes first, so that a browser can play while it downloads.
    options = {"movflags": "+faststart"} if kind.muxer in ("mp4", "mov") else {}
    output = av.open(f"file:{draft}", "w", kind.muxer, container_options=options)
    if playback.created:
        output.metadata["date" if kind.muxer == "avi" else "creation_time"] = playback.created.isoformat()
    with ExitStack() as stack:
        stack.callback(_abandon, output)
        try:
            stream = _add_stream(output, encoder, like, playback)
            sound = add_sound(output, kind, playback, stack)
            output.start_encoding()
        except (InputError, OSError):
            raise
        except (ValueError, av.FFmpegError) as error:
            size = f"{like.shape[1]} x {like.shape[0]}"
            raise InputError(
                f"{path} can't hold {encoder.name} at {size}. Choose another --codec or suffix."
            ) from error
        muxer = _Muxer(output, stream, playback, sound)
        yield lambda frame: muxer.add(from_array(frame, encoder.pixel_format, encoder.colour))
        muxer.finish()


def _abandon(output: "OutputContainer") -> None:
    """Close, without hiding the error that stopped the writing."""
    import av

    with suppress(av.FFmpegError):
        output.close()


def _add_stream(output: "OutputContainer", encoder: Encoder, like: np.ndarray, playback: Playback) -> "VideoStream":
    import av
    from av.video.reformatter import ColorRange

    # AVI has no timestamps, and MPEG's older codecs can't count fine ticks.
    coarse = output.format.name == "avi" or encoder.name.startswith("mpeg")
    rate = playback.rate.limit_denominator(1001)
    stream = output.add_stream(encoder.name, rate, encoder.options, time_base=1 / rate if coarse else playback.tick)
    assert isinstance(stream, av.VideoStream)
    context, colour = stream.codec_context, encoder.colour
    context.height, context.width = like.shape[:2]
    context.pix_fmt = encoder.pixel_format
    context.thread_type = "AUTO"
    context.color_primaries, context.color_trc = colour.primaries, colour.transfer
    context.color_range = ColorRange.JPEG if colour.full_range else ColorRange.MPEG
    if not encoder.pixel_format.startswith("gray"):
        context.colorspace = colour.matrix
    if playback.aspect:
        context.sample_aspect_ratio = playback.aspect
    if encoder.name == "libx265" and output.format.name in ("mp4", "mov"):
        context.codec_tag = "hvc1"  # Apple's players refuse the default
    return stream


class _Muxer:
    """Stamps the frames, and interleaves the sound with them."""

    def __init__(
        self, output: "OutputContainer", stream: "VideoStream", playback: Playback, sound: Iterator[Timed]
    ) -> None:
        self._output, self._stream, self._playback, self._sound = output, stream, playback, sound
        self._tick = exact(stream.codec_context.time_base)
        self._count = self._stamp = 0
        self._durations: dict[int | None, int] = {}  # by stamp, of the frames inside the encoder

    def add(self, frame: "VideoFrame") -> None:
        self._count += 1
        end = max(round(self._playback.time(self._count) / self._tick), self._stamp + 1)
        frame.pts, frame.time_base = self._stamp, self._tick
        self._durations[self._stamp], self._stamp = end - self._stamp, end
        self._encode(frame)
        for time, packet in self._sound:
            self._output.mux(packet)
            if time >= end * self._tick:
                break

    def finish(self) -> None:
        self._encode(None)
        for _, packet in self._sound:
            self._output.mux(packet)
        self._output.close()

    def _encode(self, frame: "VideoFrame | None") -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._durations.pop(packet.pts, 0)
            self._output.mux(packet)
