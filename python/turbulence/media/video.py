"""Video files, through PyAV."""

import heapq
import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from turbulence.errors import InputError
from turbulence.media.clip import Clip
from turbulence.media.containers import exact, open_video
from turbulence.media.ffmpeg_frames import colour_of, orientation, to_array
from turbulence.media.filters import deinterlace
from turbulence.media.playback import DEFAULT_RATE, Playback, Sound, parse_time
from turbulence.media.reading import Choices, Damaged, damaged, reading
from turbulence.media.samples import Samples
from turbulence.media.timeline import Key, Timeline, decode, read_timeline

if TYPE_CHECKING:
    from av import Packet, VideoFrame, VideoStream

_LONGEST_RECOVERY = 4  # key frames, for streams that refresh the picture a strip at a time


class Video(Clip):
    """The main video stream of a file."""

    def __init__(self, path: Path, choices: Choices) -> None:
        self._timeline = read_timeline(path)
        if not self._timeline.count:
            raise InputError(f"{path} is truncated or empty: it holds no frame.")
        super().__init__([path], self._timeline.count, self._timeline.cut_short, choices)

    def playback(self, frames: slice) -> Playback:
        path, indices = self.files[0], self._indices(frames)
        with open_video(path) as (container, stream):
            tags = stream.metadata | container.metadata
            created = parse_time(tags.get("creation_time")) or parse_time(tags.get("date"))
            rate = exact(stream.guessed_rate or stream.average_rate) or DEFAULT_RATE
            tick, origin = exact(stream.time_base) or 1 / rate, stream.start_time or 0
            aspect = exact(stream.sample_aspect_ratio) or None
        with closing(_Reader(self._timeline)) as reader:
            frame = next(filter(None, map(reader.frame, indices)), None)
        if frame is None:
            raise damaged(path)
        if aspect and orientation(frame)[0]:
            aspect = 1 / aspect
        stop = min(indices[-1] + indices.step, len(self) - self._cut_short)
        stamps = self._timeline.stamps(indices.start, stop, usual_duration=math.ceil(1 / (rate * tick)))
        if stamps is None:
            first = round(origin * tick * rate) + indices.start
            tick, stamps = 1 / rate, list(range(first, first + stop - indices.start + 1))
        mean_rate = (len(stamps) - 1) / ((stamps[-1] - stamps[0]) * tick)
        rate = rate if 0.95 < mean_rate / rate < 1.05 else mean_rate  # the stated rate is free of rounding
        chosen = (*stamps[: -1 : indices.step], stamps[-1])
        sound = Sound(path, whole=indices.start == 0 and stop == len(self))
        return Playback(rate / indices.step, tick, chosen, colour_of(frame), aspect, sound, created)

    def _decode(self, indices: Sequence[int]) -> Iterator[Samples | Damaged]:
        import av

        with reading(self.files[0], av.FFmpegError), closing(_Reader(self._timeline)) as reader:
            for index in indices:
                frame = reader.frame(index)
                if frame is None:
                    yield Damaged(f"{self.name(index)} is truncated or corrupt. Avoid it with --frames.")
                elif frame.interlaced_frame:
                    before, after = (reader.frame(i) if 0 <= i < len(self) else None for i in (index - 1, index + 1))
                    yield Samples(to_array(deinterlace(before, frame, after)))
                else:
                    yield Samples(to_array(frame))


class _Reader:
    """Frames by their index. It decodes on from the last one, unless a key frame lies nearer."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._frames = _frames_from(timeline, timeline.keys[0], careful=False)
        self._next, self._careful, self._recovered = 0, False, False
        self._recent: dict[int, VideoFrame | None] = {}

    def close(self) -> None:
        self._frames.close()

    def frame(self, index: int) -> "VideoFrame | None":
        """None if it is damaged."""
        if index in self._recent:
            return self._recent[index]
        key = self._timeline.key_before(index)
        if index < self._next or key.frames_before > self._next:
            self._start(key, careful=False)
        frame = self._advance(index)
        # Threads blame damage on the wrong frames, and a frame may lean on those before its key frame.
        for further in (1, _LONGEST_RECOVERY):
            if frame is None and not (self._careful and self._recovered):
                self._start(self._timeline.key_before(index, further), careful=True)
                frame = self._advance(index)
        self._recovered = True  # going back again would not help the frames that follow
        return frame

    def _start(self, key: Key, careful: bool) -> None:
        self.close()
        self._frames, self._next = _frames_from(self._timeline, key, careful), key.frames_before
        self._careful, self._recovered = careful, False

    def _advance(self, index: int) -> "VideoFrame | None":
        while self._next <= index:
            frame = next(self._frames, None)
            self._recent = {i: each for i, each in self._recent.items() if abs(i - self._next) <= 2}
            if frame is not None:
                self._recent[self._next], self._recovered = frame, True
            elif self._careful:
                self._recent[self._next] = None
            self._next += 1
        return frame


def _is_blanked(packet: "Packet", stream: "VideoStream") -> bool:
    """Lost sectors read as zeros, which some decoders take for data."""
    data = np.frombuffer(memoryview(packet), np.uint8)
    if data[-64:].any() or not (stream.codec_context.codec.lossy or stream.name == "ffv1"):
        return False
    return b"\xff\xd9" not in bytes(packet) if stream.name == "mjpeg" else not data.any()


def _frames_from(timeline: Timeline, key: Key, careful: bool) -> Generator["VideoFrame | None", None, None]:
    """A frame or None for each shown packet from `key` on. Unless `careful`, it uses threads and stops at damage."""
    import av

    waiting: list[tuple[int, int]] = []  # a heap of the packets inside the decoder: (rank in showing, number)
    ranks: dict[int | None, int] = {}
    suspect, opening = set(), None
    for number, packet in timeline.packets(key, threads=1 if careful else 0):
        stream = packet.stream
        assert isinstance(stream, av.VideoStream)
        if packet.size:
            rank = (packet.pts or 0) if timeline.ranks is None else timeline.ranks.get(number, 0)
            opening = rank if opening is None else opening
            if packet.is_corrupt or _is_blanked(packet, stream) or (key.number and rank < opening):
                suspect.add(number)
            if number not in timeline.hidden:
                ranks[number] = rank
                heapq.heappush(waiting, (rank, number))
            packet.pts = number  # its frame will carry this
        frames = decode(stream, packet)
        if not careful and (frames is None or any(frame.is_corrupt for frame in frames)):
            return
        for frame in frames or ():
            while frame.pts in ranks:  # frames that were due before it are lost
                _, due = heapq.heappop(waiting)
                del ranks[due]
                yield frame if due == frame.pts and not frame.is_corrupt and due not in suspect else None
