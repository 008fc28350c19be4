"""The work of a video, in order: each shot's blur, each window's tiles, and the joins."""

import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor

from turbulence.convrt.steadying import study_motion
from turbulence.fitting.stacking import stack_frames
from turbulence.fitting.tilt_statistics import TiltCorrelation, tilt_correlation
from turbulence.pixels import Kind
from turbulence.priors import Priors
from turbulence.progress import Tally
from turbulence.restoration.reel import Reel, Window
from turbulence.restoration.window import restore_window, survey_window, window_costs
from turbulence.settings import Settings
from turbulence.survey.air import trembling_share, tremor
from turbulence.survey.calibration import VIDEO_SHARE, Calibration, Sample, calibrate
from turbulence.tiling.tiles import Tile, TileSettings, split, stitch, within_memory
from turbulence.tiling.windows import join, split_in_time
from turbulence.tiling.work import Folder, Work

Item = TypeVar("Item")

_SAMPLED_WINDOWS, _SAMPLED_TILES = 3, 6  # at most, for a shot's blur
_GLIMPSE = 4  # frames
# Seconds on two CPU cores: for a million pixels, and for what a step of ConVRT's fit adds whatever the size.
_READ, _CALIBRATE, _JOIN, _FIT_STEP, _ENHANCE = 0.02, 0.5, 0.15, 0.4, 150.0
_LPIPS, _CLIP = 0.1, 0.1


@dataclass(frozen=True)
class Measures:
    """What one piece shows of the turbulence."""

    weight: float  # how much it has to go by
    tilt_variance: float
    noise: float
    correlation: TiltCorrelation


def _spread(items: Sequence[Item], most: int) -> list[Item]:
    count = min(len(items), most)
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]


def _sampled(windows: Sequence[Item]) -> list[Item]:
    """A survey costs over half as much as steadying does, so most windows go without."""
    return _spread(windows, min(math.ceil(len(windows) / 4), _SAMPLED_WINDOWS))


def _pixels(tile: Tile) -> float:
    """In millions."""
    return math.prod(tile.size) / 1e6


def _piece_costs(settings: Settings, count: int, tile: Tile) -> dict[str, float]:
    costs = {name: cost * count * _pixels(tile) for name, cost in window_costs(settings).items()}
    if fields := settings.fields:
        on = fields.priors
        step = _FIT_STEP * _pixels(tile) + _LPIPS * on.lpips + _CLIP * on.clip
        enhanced = on.enhancer * (fields.steps * fields.crop**2 / 1e6 + count * _pixels(tile))
        costs["fit"] = costs.get("fit", 0) + fields.steps * step + _ENHANCE * enhanced
    return costs


def part_costs(settings: Settings, count: int, size: Sequence[int]) -> dict[str, float]:
    """The seconds, on two CPU cores, that the parts of a video of one shot take."""
    tiles, windows = split(size, settings.tiles), split_in_time(count, settings.windows)
    length, pixels = windows[0].stop, math.prod(size) / 1e6
    sampled = len(_sampled(windows)) * length * sum(map(_pixels, _spread(tiles, _SAMPLED_TILES)))
    pieces = len(windows) * sum(sum(_piece_costs(settings, length, tile).values()) for tile in tiles)
    return {
        "read": _READ * count * pixels,
        "calibrate": 0 if settings.supervised else _CALIBRATE * sampled,
        "restore": pieces + _JOIN * (len(windows) - 1) * length * pixels,
    }


class Schedule:
    """With a work folder, a window's tiles are kept until it is joined, and then its finished frames."""

    def __init__(
        self,
        reel: Reel,
        settings: Settings,
        priors: Priors | None,
        dtype: torch.dtype,
        folder: Folder | None,
        device: torch.device,
        tally: Tally,
    ) -> None:
        self._reel, self._settings, self._priors, self._device, self._tally = reel, settings, priors, device, tally
        self._work = Work(folder, [reel.digest, settings, dtype], device, [Sample, Measures, TiltCorrelation])
        self._stored = Kind(dtype, torch.device("cpu"), True)
        self._tiles = split(reel.size, settings.tiles)
        self._affordable = settings.tiles
        self.blurs: dict[int, Calibration] = {}  # by each shot's first position
        self.air: dict[int, float] = {}  # likewise: the share of the restoration that the air calls for
        self.measures: list[Measures] = []  # one for each window

    def calibrate(self, share: float) -> None:
        """Find the blur of each shot that can show one. That is this `share` of the job."""
        shots = [windows for windows in self._reel.shots if len(windows[0].positions) > 1]
        tiles = _spread(self._tiles, _SAMPLED_TILES)
        pieces = [list(itertools.product(_sampled(windows), tiles)) for windows in shots]
        self._tally.begin("calibrate", share, sum(len(window.positions) for each in pieces for window, _ in each))
        for windows, each in zip(shots, pieces, strict=True):
            jobs = {f"sample-{windows[0].name}-{index}": partial(self._sample, *at) for index, at in enumerate(each)}
            samples, settings, shot = self._work.share(jobs), self._settings, windows[0].positions[0]
            blur = calibrate(samples, settings.d_over_r0, settings.sampling, VIDEO_SHARE)
            if settings.d_over_r0 is None and settings.sampling is None and settings.fields is None:
                richest = max(zip(samples, each, strict=True), key=lambda pair: pair[0].detail)[1]
                air = self.air[shot] = self._work.get(f"air-{shot}", partial(self._air, richest, each))
                blur = replace(blur, optics=replace(blur.optics, d_over_r0=air * blur.optics.d_over_r0))
            self.blurs[shot] = blur

    def frames(self, share: float) -> Iterator[Tensor]:
        """The restored (C, H, W) frame of each sound position, on the CPU."""
        windows = list(itertools.chain(*self._reel.shots))
        costs = [self._cost(window) for window in windows]
        total, ranks = sum(costs), int(os.environ.get("WORLD_SIZE", "1"))
        for index, (window, cost) in enumerate(zip(windows, costs, strict=True)):
            self._tally.begin("restore", share * cost / total, cost)
            # A process that has to wait works ahead, but not so far that loose tiles fill the disk.
            backlog = itertools.chain.from_iterable(map(self._jobs, windows[index : index + ranks + 1]))
            compute = partial(self._window, window, windows[index - 1], backlog)
            frames, measures = self._work.get(f"window-{window.name}", compute, backlog)
            for name, _ in self._jobs(window):
                self._work.discard(name)
            if window.number:
                self._work.discard(f"tail-{windows[index - 1].name}")
            self.measures.append(measures)
            while frames:
                yield frames.pop(0)

    def _cost(self, window: Window) -> float:
        count = len(window.positions)
        pieces = sum(sum(_piece_costs(self._settings, count, tile).values()) for tile in self._tiles)
        return pieces + self._join_cost(window)

    def _join_cost(self, window: Window) -> float:
        return (_JOIN if window.number else _READ) * len(window.positions) * math.prod(self._reel.size) / 1e6

    def _jobs(self, window: Window) -> list[tuple[str, Callable[[], tuple[Tensor, list[Measures]]]]]:
        return [
            (f"tile-{window.name}-{index}", partial(self._piece, window, tile))
            for index, tile in enumerate(self._tiles)
        ]

    def _sample(self, window: Window, tile: Tile) -> Sample:
        def attempt(tiles: TileSettings) -> Sample:
            return survey_window(self._reel.piece(window, tile.parts(tiles)[0], self._device), self._settings)

        with self._tally.stages({"calibrate": len(window.positions)}).run("calibrate"):
            return within_memory(attempt, self._affordable)

    def _air(self, richest: tuple[Window, Tile], pieces: list[tuple[Window, Tile]]) -> float:
        """0 for calm air, where the method could only do harm. A glimpse is enough to know most footage for 1."""

        def measure(window: Window, tile: Tile, part: tuple[slice, ...], tiles: TileSettings) -> float:
            frames = self._reel.piece(window, tile.parts(tiles)[0], self._device)[part]
            return tremor(study_motion(frames, self._settings.registration).background)

        glimpse = slice(_GLIMPSE), slice(None), slice(256), slice(256)
        with self._tally.stages({"calibrate": 1e-9}).run("calibrate"):
            if trembling_share(within_memory(partial(measure, *richest, glimpse), self._affordable) / 2) == 1:
                return 1
            return trembling_share(max(within_memory(partial(measure, *at, ()), self._affordable) for at in pieces))

    def _piece(self, window: Window, tile: Tile) -> tuple[Tensor, list[Measures]]:
        """A tile that a GPU can't hold is made of smaller ones, so that the work's layout never changes."""

        def attempt(tiles: TileSettings) -> tuple[Tensor, list[Measures]]:
            self._affordable = tiles
            pieces, measures = zip(*(self._restore(window, part) for part in tile.parts(tiles)), strict=True)
            whole = stitch(split(tile.size, tiles), pieces, tiles)
            return whole, list(measures)

        return within_memory(attempt, self._affordable)

    def _restore(self, window: Window, tile: Tile) -> tuple[Tensor, Measures]:
        settings, frames = self._settings, self._reel.piece(window, tile, self._device)
        stages = self._tally.stages(_piece_costs(settings, len(frames), tile))
        air = self.air.get(window.shot.positions[0], 1)
        restored, tilt = restore_window(
            frames, self.blurs.get(window.shot.positions[0]), settings, stages, self._priors
        )
        few = frames[len(frames) // 2 - 1 :][:3, :, :256, :256] if len(frames) > 1 else frames.expand(2, -1, -1, -1)
        stack, _ = stack_frames(few, settings.registration)
        tilt = stack.flow if tilt is None else tilt
        return (restored if air == 1 else frames.lerp(restored, air)).cpu(), Measures(
            weight=stack.contrast.item() * (len(frames) - 1),
            tilt_variance=tilt.square().mean().item(),
            noise=(stack.noise[0].median() * len(few)).sqrt().item() * window.shot.tone.span,
            correlation=tilt_correlation(tilt, stack.nodes.spacing),
        )

    def _window(
        self, window: Window, before: Window, backlog: Iterator[tuple[str, Callable[[], object]]]
    ) -> tuple[list[Tensor], Measures]:
        """The frames that this window finishes, which are all but those that the next one shares."""
        measures: list[Measures] = []

        def pieces() -> Iterator[Tensor]:
            for name, compute in self._jobs(window):
                piece, measured = self._work.get(name, compute, backlog)
                measures.extend(measured)
                yield piece

        settings = self._settings.windows
        whole = stitch(self._tiles, pieces(), self._settings.tiles)
        with self._tally.stages({"join": self._join_cost(window)}).run("join"):
            pictures: Iterator[Tensor] = (picture.to(self._device) for picture in whole)
            if window.number:
                pictures = join(self._work.load(f"tail-{before.name}"), whole, window.number, settings, self._device)
            finished = itertools.islice(pictures, len(whole) - (0 if window.is_last else settings.overlap))
            frames = [self._stored.export(frame) for frame in self._reel.finish(window, finished)]
            if not window.is_last:
                self._work.save(f"tail-{window.name}", torch.stack([picture.cpu() for picture in pictures]))
        return frames, summarise(measures)  # type: ignore[return-value]


def summarise(measures: Sequence[Measures]) -> Measures:
    """The mean tilt of all, and the rest from the piece that has most to go by."""
    if not measures:
        return Measures(0, 0, 0, TiltCorrelation([], [], []))
    variance = sum(each.tilt_variance for each in measures) / len(measures)
    return replace(max(measures, key=lambda each: each.weight), tilt_variance=variance)
