"""A video's sound tracks, copied or cut into another file."""

import heapq
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from turbulence.media.containers import exact, open_container
from turbulence.media.encoders import Container
from turbulence.media.playback import Playback

if TYPE_CHECKING:
    from av import AudioFrame, AudioStream, Packet
    from av.container import InputContainer, OutputContainer

_LEAD_IN = 1  # seconds decoded before a cut, since a packet of sound depends on those before it
_LONGEST_GAP = 300  # seconds; a longer one is a corrupt timestamp, and its silence would fill the memory
_JITTER = Fraction(1, 20)  # seconds by which a sound packet's timestamp may be off
_BITS_PER_CHANNEL = 96_000  # a second, for AAC and Opus
_LOSSY_RATE = 48_000  # which both take
_KEPT_TAGS = ("language", "title")

Timed = tuple[Fraction, "Packet"]


def add_sound(output: "OutputContainer", kind: Container, playback: Playback, stack: ExitStack) -> Iterator[Timed]:
    """Add the source's tracks to `output`. Gives their packets in order, each with its time in seconds."""
    if playback.sound is None:
        return iter(())
    start, end = playback.stamps[0] * playback.tick, playback.stamps[-1] * playback.tick
    tracks = []
    for source, track in _tracks(playback.sound.path, stack):
        if playback.sound.whole and track.codec_context.codec.canonical_name.startswith(kind.copies):
            target = output.add_stream_from_template(track)
            # Only MP4 and MOV can hide the packets that prime a decoder; elsewhere they would delay the picture.
            tracks.append(_copy(source, track, target, start, -_LEAD_IN if kind.muxer in ("mp4", "mov") else 0))
        else:
            target = _add_encoder(output, kind.sound, track)
            tracks.append(_encode(_cut(source, track, start, end), target))
        target.metadata.update({key: _valid(text) for key, text in track.metadata.items() if key in _KEPT_TAGS})
    return heapq.merge(*tracks, key=lambda timed: timed[0])


def sound_remarks(playback: Playback) -> list[str]:
    """A sentence for each track that is damaged where it goes with the frames."""
    if playback.sound is None:
        return []
    path, start, end = playback.sound.path, playback.stamps[0] * playback.tick, playback.stamps[-1] * playback.tick
    with ExitStack() as stack:
        lost = [_lost_seconds(source, track, start, end) for source, track in _tracks(path, stack)]
    return [
        f"{float(seconds):.2f} s of sound track {number} of {path} is damaged or mistimed, and so silent."
        for number, seconds in enumerate(lost, 1)
        if seconds >= 0.005
    ]


def _tracks(path: Path, stack: ExitStack) -> Iterator[tuple["InputContainer", "AudioStream"]]:
    """Each in a container of its own, so that they can be read side by side."""
    from av.stream import Discard

    with open_container(path) as probe:
        numbers = [each.index for each in probe.streams.audio if each.codec_context and each.codec_context.sample_rate]
    for number in numbers:
        source = stack.enter_context(open_container(path))
        (track,) = (each for each in source.streams.audio if each.index == number)
        for other in source.streams:
            other.discard = Discard.default if other is track else Discard.all
        yield source, track


def _lost_seconds(source: "InputContainer", track: "AudioStream", start: Fraction, end: Fraction) -> Fraction:
    """The packets that give no sound, and the gaps between those that do. A track may begin late or end early."""
    import av

    def within(first: Fraction, last: Fraction) -> Fraction:
        return max(min(last, end) - max(first, start), Fraction(0))

    lost, reached = Fraction(0), None
    _seek(source, start)
    try:
        for packet in source.demux(track):
            if packet.pts is None:
                continue
            time, length = packet.pts * exact(packet.time_base), (packet.duration or 0) * exact(packet.time_base)
            if reached is not None and time + length < reached - _JITTER:  # as after a join; it is not played
                lost += length * (reached < end)
                continue
            if reached is not None and time > reached + _JITTER:
                lost += within(reached, time)
            if time >= end:
                break
            try:
                heard = sum(Fraction(frame.samples, frame.rate) for frame in track.decode(packet))
            except av.FFmpegError:
                heard = None
            reached = time + (length or heard or 0)
            if heard is None or packet.is_corrupt:
                lost += within(time, reached)
    except (av.InvalidDataError, av.MemoryError):
        lost += within(reached or start, end)
    return lost


def _seek(source: "InputContainer", start: Fraction) -> None:
    import av

    if start > _LEAD_IN:
        with suppress(av.FFmpegError):  # a file with no index is read from its beginning
            source.seek(int((start - _LEAD_IN) * av.time_base))


def _valid(tag: str) -> str:
    """PyAV would pass on bytes that are not UTF-8, which Matroska and MP4 forbid."""
    return tag.encode(errors="surrogateescape").decode(errors="replace")


def _packets(source: "InputContainer", track: "AudioStream") -> Iterator["Packet"]:
    """Damage to the sound must not cost the restored picture."""
    import av

    with suppress(av.InvalidDataError, av.MemoryError):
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

    given, lossy = track.codec_context, codec in ("aac", "libopus")
    rate = _LOSSY_RATE if lossy and (codec, given.sample_rate) != ("aac", 44_100) else given.sample_rate
    if given.channels > 8 or (lossy and given.channels not in (1, 2, 6, 8)):
        layout = "stereo"  # the encoders have no such arrangement of speakers
    else:  # the usual arrangement for so many channels, unless the track names one that can be kept
        layout = f"{given.channels}c" if lossy or "channels" in given.layout.name else given.layout.name
    target = output.add_stream(codec, rate, layout=layout, time_base=Fraction(1, rate))
    assert isinstance(target, av.AudioStream)
    if lossy:
        target.codec_context.bit_rate = _BITS_PER_CHANNEL * target.codec_context.channels
    if codec == "flac":
        target.codec_context.format = av.AudioFormat("s32")  # 24 bits
    return target


def _cut(source: "InputContainer", track: "AudioStream", start: Fraction, end: Fraction) -> Iterator["AudioFrame"]:
    """The samples from `start` to `end`, timed from `start`, with silence where the track has none."""
    import av
    from av.filter import Graph

    graph = Graph()
    graph.link_nodes(
        graph.add_abuffer(template=track),
        graph.add("asetpts", f"PTS-({start})/TB"),
        graph.add("aresample", "async=1:min_hard_comp=0.01:first_pts=0"),
        graph.add("atrim", f"end={float(end - start):.6f}"),
        graph.add("abuffersink"),
    ).configure()
    for frame in chain(_overlapping(source, track, start, end), [None]):
        with suppress(av.FFmpegError):  # a frame in another format than the track's becomes silence
            graph.push(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while isinstance(pulled := graph.pull(), av.AudioFrame):
                yield pulled


def _overlapping(
    source: "InputContainer", track: "AudioStream", start: Fraction, end: Fraction
) -> Iterator["AudioFrame"]:
    import av

    _seek(source, start)
    reached = start
    for packet in _packets(source, track):
        with suppress(av.FFmpegError):  # a damaged packet becomes silence
            for frame in track.decode(packet):
                time = reached if frame.pts is None else frame.pts * packet.time_base
                after = time + Fraction(frame.samples, frame.rate)
                if after > reached and time < min(end, reached + _LONGEST_GAP):
                    reached = after
                    yield frame
        if reached >= end:
            return


def _encode(frames: Iterator["AudioFrame"], target: "AudioStream") -> Iterator[Timed]:
    for frame in chain(frames, [None]):
        for packet in target.encode(frame):
            yield (packet.pts or 0) * packet.time_base, packet
