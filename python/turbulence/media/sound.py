"""A video's sound tracks, copied or cut into another file."""

import heapq
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from fractions import Fraction
from itertools import chain
from typing import TYPE_CHECKING

from turbulence.media.containers import open_container
from turbulence.media.encoders import Container
from turbulence.media.playback import Playback

if TYPE_CHECKING:
    from av import AudioFrame, AudioStream, Packet
    from av.container import InputContainer, OutputContainer

_LEAD_IN = 1  # seconds decoded before a cut, since a packet of sound depends on those before it
_BITS_PER_CHANNEL = 96_000  # a second, for AAC and Opus
_LOSSY_RATE = 48_000  # which both take

Timed = tuple[Fraction, "Packet"]


def add_sound(output: "OutputContainer", kind: Container, playback: Playback, stack: ExitStack) -> Iterator[Timed]:
    """Add the source's tracks to `output`. Gives their packets in order, each with its time in seconds."""
    from av.stream import Discard

    if playback.sound is None:
        return iter(())
    start, end = playback.stamps[0] * playback.tick, playback.stamps[-1] * playback.tick
    with open_container(playback.sound.path) as probe:
        numbers = [track.index for track in probe.streams.audio if track.codec_context and track.sample_rate]
    tracks = []
    for number in numbers:
        source = stack.enter_context(open_container(playback.sound.path))
        (track,) = (each for each in source.streams.audio if each.index == number)
        for other in source.streams:
            other.discard = Discard.default if other is track else Discard.all
        if playback.sound.whole and track.codec_context.codec.canonical_name.startswith(kind.copies):
            target = output.add_stream_from_template(track)
            # Only MP4 and MOV can hide the packets that prime a decoder; elsewhere they would delay the picture.
            tracks.append(_copy(source, track, target, start, -_LEAD_IN if kind.muxer in ("mp4", "mov") else 0))
        else:
            target = _add_encoder(output, kind.sound, track)
            tracks.append(_encode(_cut(source, track, start, end), target))
        target.metadata.update({key: track.metadata[key] for key in ("language", "title") if key in track.metadata})
    return heapq.merge(*tracks, key=lambda timed: timed[0])


def _packets(source: "InputContainer", track: "AudioStream") -> Iterator["Packet"]:
    """Damage to the sound must not cost the restored picture."""
    import av

    with suppress(av.InvalidDataError):
        yield from (packet for packet in source.demux(track) if not packet.is_corrupt)


def _copy(
    source: "InputContainer", track: "AudioStream", target: "AudioStream", start: Fraction, earliest: int
) -> Iterator[Timed]:
    latest = None
    for packet in _packets(source, track):
        if packet.pts is None or (latest is not None and packet.pts <= latest):  # a muxer would refuse it
            continue
        latest = packet.pts
        packet.pts = packet.dts = stamp = latest - round(start / packet.time_base)
        if stamp * packet.time_base >= earliest:
            packet.stream = target
            yield stamp * packet.time_base, packet


def _add_encoder(output: "OutputContainer", codec: str, track: "AudioStream") -> "AudioStream":
    import av

    lossy = codec in ("aac", "libopus")
    rate = _LOSSY_RATE if lossy and (codec, track.sample_rate) != ("aac", 44_100) else track.sample_rate
    channels = min(track.channels, 8)
    target = output.add_stream(codec, rate, layout=f"{channels}c", time_base=Fraction(1, rate))
    assert isinstance(target, av.AudioStream)
    if lossy:
        target.bit_rate = _BITS_PER_CHANNEL * channels
    if codec == "flac":
        target.format = av.AudioFormat("s32")  # 24 bits
    return target


def _cut(source: "InputContainer", track: "AudioStream", start: Fraction, end: Fraction) -> Iterator["AudioFrame"]:
    """The samples from `start` to `end`, timed from `start`, with silence where the track has none."""
    import av

    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_abuffer(template=track),
        graph.add("asetpts", f"PTS-({start})/TB"),
        graph.add("aresample", "async=1:min_hard_comp=0.01:first_pts=0"),
        graph.add("atrim", f"end={float(end - start):.6f}"),
        graph.add("abuffersink"),
    ).configure()
    if start > _LEAD_IN:
        with suppress(av.FFmpegError):  # a file with no index is read from its beginning
            source.seek(int((start - _LEAD_IN) * av.time_base))
    for packet in _packets(source, track):
        with suppress(av.FFmpegError):  # a damaged packet becomes silence
            for frame in track.decode(packet):
                if frame.pts is None or (frame.pts * packet.time_base + Fraction(frame.samples, frame.rate)) > start:
                    graph.push(frame)
        if not packet.size:
            graph.push(None)
        try:
            while isinstance(pulled := graph.pull(), av.AudioFrame):
                yield pulled
        except av.BlockingIOError:
            continue
        except av.EOFError:
            return


def _encode(frames: Iterator["AudioFrame"], target: "AudioStream") -> Iterator[Timed]:
    for frame in chain(frames, [None]):
        for packet in target.encode(frame):
            yield (packet.pts or 0) * packet.time_base, packet
