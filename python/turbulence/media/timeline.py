"""Which packets of a video stream are frames, in what order they are shown, and where decoding can start."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from turbulence.media.containers import open_video
from turbulence.media.ffmpeg_frames import DECODER_OPTIONS
from turbulence.media.formats import MAX_FRAMES
from turbulence.media.headers import promised_length

if TYPE_CHECKING:
    from av import Packet, VideoFrame, VideoStream
    from av.container import InputContainer

_MOST_PACKETS = 2 * MAX_FRAMES + 2  # a frame may be two fields
_CHUNK_HEADER = 8  # AVI's index points this many bytes before a packet
_PROGRESSIVE = (0, 1)  # field orders: unknown, and progressive
_BEGIN_ANYWHERE = ("mpegts", "mpeg", "flv")  # in others, a first frame that is no key frame is damaged
_WITHOUT_SHOWING_TIMES = ("avi", "asf", "h264", "hevc")


class Key(NamedTuple):
    """A packet where decoding can start."""

    number: int  # among the packets, in the file's order
    frames_before: int
    stamp: int
    position: int  # in bytes


@dataclass
class Timeline:
    path: Path
    count: int = 0
    cut_short: bool = False
    keys: list[Key] = field(default_factory=lambda: [Key(0, 0, 0, 0)])
    hidden: set[int] = field(default_factory=set)  # packets that give no frame of their own
    ranks: dict[int, int] | None = None  # each packet's frame, where timestamps don't tell
    _position: int = 0

    def add(self, number: int, shown: bool, is_key: bool, stamp: int | None, position: int | None) -> None:
        if number and is_key and stamp is not None and position is not None and position > self._position:
            self.keys.append(Key(number, self.count, stamp, position))
        self._position = position or self._position  # packets that share a position can't be told apart after a seek
        if not shown:
            self.hidden.add(number)
        self.count += shown

    def key_before(self, index: int, further: int = 0) -> Key:
        """The last key that has no more than `index` frames before it, or the one so many `further` back."""
        return self.keys[max(bisect_right(self.keys, index, key=lambda key: key.frames_before) - 1 - further, 0)]

    def packets(self, key: Key, threads: int | None = None) -> Iterator[tuple[int, "Packet"]]:
        """The packets from `key` on, with their numbers, and last an empty one that drains the decoder.

        Given `threads`, where 0 is any number, their stream is ready to decode them.
        """
        import av

        for seek in (True, False) if key.number else (False,):  # seeking is not exact in every container
            with open_video(self.path) as (container, stream):
                packets, skip = _packets(container, stream), key.number
                if threads is not None:
                    stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", threads
                    if key.number:  # the first packet alone may bring a palette, or name an encoder with known bugs
                        decode(stream, next(packets))
                        stream.codec_context.flush_buffers()
                        skip -= 1
                if not seek:
                    yield from enumerate(islice(packets, skip, None), key.number)
                    return
                try:
                    container.seek(key.stamp, stream=stream)
                    packets = _packets(container, stream)
                    found = next((each for each in packets if (each.pos or 0) >= key.position), None)
                except av.FFmpegError:
                    continue
                if found and (found.pos or 0) <= key.position + _CHUNK_HEADER and found.is_keyframe:
                    yield from enumerate(chain([found], packets), key.number)
                    return

    def stamps(self, start: int, stop: int, usual_duration: int) -> list[int] | None:
        """When these frames start, and when the last ends. None if the file doesn't tell."""
        key, last = self.key_before(start), self.key_before(stop)
        end = next((each.number for each in self.keys if each.number > last.number), _MOST_PACKETS)
        shown = []
        for number, packet in self.packets(key):
            if number == end or not packet.size:
                break
            if number not in self.hidden:
                if packet.pts is None:
                    return None
                shown.append((packet.pts, packet.duration or usual_duration))
        shown.sort()
        stamps = [stamp for stamp, _ in shown] + [stamp + duration for stamp, duration in shown[-1:]]
        stamps = stamps[start - key.frames_before : stop - key.frames_before + 1]
        return stamps if len(stamps) == stop - start + 1 and _rises(stamps) else None


def decode(stream: "VideoStream", packet: "Packet") -> list["VideoFrame"] | None:
    """The frames that the decoder gives out on taking this packet, or None if it meets damage."""
    import av

    if not stream.codec_context.is_open:
        stream.codec_context.options = {**DECODER_OPTIONS, "err_detect": "crccheck"}
    try:
        return stream.decode(packet)
    except MemoryError:
        raise
    except av.FFmpegError:
        return None


def read_timeline(path: Path) -> Timeline:
    """From the file's index if that lists every frame, else from its packets, else by decoding them."""
    with open_video(path) as (container, stream):
        context, kind = stream.codec_context, container.format.name
        entries = stream.index_entries
        with path.open("rb") as file:
            length = max(promised_length(file), max((each.pos + each.size for each in entries), default=0))
        cut_short = path.stat().st_size < length
        fields_apart = context.name == "h264" and context.field_order not in _PROGRESSIVE
        timeline = None
        if not (fields_apart or (context.has_b_frames and kind in _WITHOUT_SHOWING_TIMES)):
            if not cut_short and len(entries) == stream.frames > 0:
                timeline = _from_index(path, stream)
            timeline = timeline or _from_packets(path, container, stream)
    timeline = timeline or _from_frames(path)
    timeline.cut_short |= cut_short
    if kind == "apng":  # every frame is marked as a key, though it may be drawn over the one before
        del timeline.keys[1:]
    return timeline


def _packets(container: "InputContainer", stream: "VideoStream") -> Iterator["Packet"]:
    """Empty packets, which stand for dropped frames, are left out; only the last has no timestamp."""
    in_order = container.format.name == "avi"  # which has no showing times; FFmpeg's guesses go wrong at damage
    packets = container.demux(stream)
    for packet in _blaming_rightly(packets) if container.format.name == "mpegts" else packets:
        if in_order:
            packet.pts = packet.dts
        if packet.size or packet.dts is None:
            yield packet


def _blaming_rightly(packets: Iterator["Packet"]) -> Iterator["Packet"]:
    """FFmpeg marks a gap in MPEG-TS on the packet before the one that it cuts.

    Just before a key frame the gap may be a join of two whole recordings, so there the decoder decides.
    """
    marked = False
    for packet, following in pairwise(chain(packets, [None])):
        assert packet is not None
        cut = marked and following is not None and following.size > 0 and not following.is_keyframe
        marked, packet.is_corrupt = packet.is_corrupt, cut
        yield packet


def _may_be_no_frame(stream: "VideoStream", size: int) -> bool:
    """MPEG-4 marks a dropped frame with a bare header, and VP8 has frames that are never shown."""
    return stream.name == "vp8" or (stream.name == "mpeg4" and size <= 8)


def _rises(stamps: list[int]) -> bool:
    return all(a < b for a, b in pairwise(stamps))


def _from_index(path: Path, stream: "VideoStream") -> Timeline | None:
    timeline, entries = Timeline(path), stream.index_entries
    for number, entry in enumerate(islice(entries, _MOST_PACKETS)):
        if not entry.size or _may_be_no_frame(stream, entry.size):
            return None
        timeline.add(number, not entry.is_discard, entry.is_keyframe, entry.timestamp, entry.pos)
    if timeline.count > MAX_FRAMES:
        return timeline
    last = max((number for number, packet in timeline.packets(timeline.keys[-1]) if packet.size), default=-1)
    return timeline if entries[0].is_keyframe and last == len(entries) - 1 else None  # fragments may follow


def _from_packets(path: Path, container: "InputContainer", stream: "VideoStream") -> Timeline | None:
    timeline, key_stamps, stamps = Timeline(path), list[int](), set[int]()
    for number, packet in enumerate(islice(_packets(container, stream), _MOST_PACKETS)):
        if not packet.size:
            break
        if packet.pts is None or packet.pts in stamps or _may_be_no_frame(stream, packet.size):
            return None
        stamps.add(packet.pts)
        if packet.is_keyframe or not (number or container.format.name in _BEGIN_ANYWHERE):
            key_stamps.append(packet.pts)
        # An edit list hides frames that others depend on, and a recording may begin between key frames.
        shown = not packet.is_discard and bool(key_stamps) and packet.pts >= key_stamps[0]
        timeline.add(number, shown, packet.is_keyframe, packet.pts if packet.dts is None else packet.dts, packet.pos)
        timeline.cut_short = packet.is_corrupt
    return timeline if key_stamps and _rises(key_stamps) else None


def _from_frames(path: Path) -> Timeline:
    order: list[int] = []  # of packets, as their frames are shown
    facts = []
    with open_video(path) as (container, stream):
        for number, packet in enumerate(islice(_packets(container, stream), _MOST_PACKETS)):
            if packet.size:
                facts.append((packet.is_keyframe, packet.dts, packet.pos))
                packet.pts = number
            frames = decode(stream, packet)
            if frames is None and order and packet.size:
                order.append(number)
            order += [frame.pts for frame in frames or () if frame.pts is not None]
    timeline = Timeline(path)
    timeline.ranks = {number: rank for rank, number in enumerate(order)}
    for number, fact in enumerate(facts):
        timeline.add(number, number in timeline.ranks, *fact)
    return timeline
