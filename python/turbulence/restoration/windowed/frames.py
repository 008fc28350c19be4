"""A video's frames, preprocessed: its shots, cut into windows, and their frames as a method wants them."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from turbulence.pixels import as_float
from turbulence.preprocess.bad_frames import bad_video_frames
from turbulence.preprocess.footage import Footage
from turbulence.preprocess.frame_statistics import FrameStatistics
from turbulence.preprocess.sensor import Sensor
from turbulence.preprocess.shots import Shot, find_shots
from turbulence.progress import Advance
from turbulence.tiling.tiles import Tile
from turbulence.tiling.windows import WindowSettings, split_in_time


@dataclass(frozen=True)
class Window:
    shot: Shot
    span: slice  # of the shot's frames
    number: int  # within the shot

    @property
    def positions(self) -> list[int]:
        return self.shot.positions[self.span]

    @property
    def name(self) -> str:
        return f"{self.shot.positions[0]}-{self.number}"

    @property
    def is_last(self) -> bool:
        return self.span.stop >= len(self.shot.positions)


class VideoFrames:
    def __init__(self, footage: Footage, sensor: Sensor, settings: WindowSettings, advance: Advance) -> None:
        self.footage, self.sensor = footage, sensor
        statistics = FrameStatistics.of(footage, self.sensor, advance)
        self.digest, self.bad = statistics.digest, bad_video_frames(statistics)
        self._valid = [position for position in range(len(footage)) if position not in self.bad]
        self.shots = [
            [Window(shot, span, number) for number, span in enumerate(split_in_time(len(shot.positions), settings))]
            for shot in find_shots(statistics, self._valid)
        ]
        self.size = Tile(*self.sensor.area).size
        self._held: dict[int, Tensor] = {}
        self._stream: Iterator[Tensor | None] = iter(())
        self._next = -1

    def piece(self, window: Window, tile: Tile, device: torch.device) -> Tensor:
        """A tile of a window's picture area, without flicker, hot pixels or overlays: (T, C, H, W) in about [0, 1]."""
        self._held = {position: self._held[position] for position in window.positions if position in self._held}
        for position in window.positions:
            if position not in self._held:
                self._held[position] = self.sensor.clean(self._read(position))
        frames = torch.stack([tile.of(self._held[position]) for position in window.positions]).to(device)
        return window.shot.tone.stretch(as_float(frames) / window.shot.gains[window.span, None, None, None].to(device))

    def finish(self, window: Window, pictures: Iterator[Tensor]) -> Iterator[Tensor]:
        """The window's restored picture areas, on the footage's scale."""
        return map(window.shot.tone.undo, pictures)

    def put_back(self, pictures: Iterator[Tensor]) -> Iterator[Tensor]:
        """The valid frames' restored picture areas as whole frames, each with its own bars and overlays."""
        if not self.sensor.passes_on:
            return pictures
        return map(self.sensor.put_back, pictures, self.footage.read(self._valid))

    def _read(self, position: int) -> Tensor:
        """Goes on decoding where it left off, since a video may have few frames to seek to."""
        if not 0 <= self._next <= position < self._next + 100:
            self._stream, self._next = self.footage.salvage(range(position, len(self.footage))), position
        for _ in range(position + 1 - self._next):
            frame = next(self._stream)
        self._next = position + 1
        return next(self.footage.read([position])) if frame is None else frame  # which says what went wrong
