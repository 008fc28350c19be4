"""The work of a video, in order: each shot's blur, each window's tiles, and the joins."""

import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from turbulence.deblur.calibration import Sample
from turbulence.deblur.turbulence_detection import Detection
from turbulence.fusion.steadying import SceneMotion, analyse_motion
from turbulence.motion.tilt_statistics import TiltCorrelation
from turbulence.pixels import Kind
from turbulence.priors import Priors
from turbulence.progress import Tally
from turbulence.restoration.windowed.costs import join_cost, piece_costs, sampled
from turbulence.restoration.windowed.frames import VideoFrames, Window
from turbulence.restoration.windowed.measures import Measures, summarise
from turbulence.restoration.windowed.window import ShotBlur, estimate_shot_blur, restore_window, sample_blur
from turbulence.settings import Settings
from turbulence.tiling.seams import Seams
from turbulence.tiling.tiles import Tile, TileSettings, split, stitch, within_memory
from turbulence.tiling.windows import join
from turbulence.tiling.work import Folder, Work

_SHORT = 4  # pieces. A longer video would gain too little time from a kept analysis, for its memory


@dataclass(frozen=True)
class Piece:
    """A restored tile of a window, on the CPU."""

    frames: Tensor
    tilt: Tensor | None  # what was taken out, at the nodes
    measures: list[Measures]


_KINDS = [Sample, Detection, Piece, Measures, TiltCorrelation]


class Schedule:
    """With a work folder, a window's tiles are kept until it is joined, and then its finished frames."""

    def __init__(
        self,
        video: VideoFrames,
        settings: Settings,
        priors: Priors | None,
        dtype: torch.dtype,
        folder: Folder | None,
        device: torch.device,
        tally: Tally,
    ) -> None:
        self._video, self._settings, self._priors, self._device, self._tally = video, settings, priors, device, tally
        self._work = Work(folder, [video.digest, settings, dtype], device, _KINDS)
        self._stored = Kind(dtype, torch.device("cpu"), True)
        self._tiles = split(video.size, settings.tiles)
        self._affordable = settings.tiles
        self._analysed: dict[str, SceneMotion] = {}  # the last piece that was sampled, until it is restored
        self.estimate: dict[int, ShotBlur] = {}  # by each shot's first position
        self.measures: list[Measures] = []  # one for each window

    def calibrate(self, share: float) -> None:
        """Find the blur of each shot that can show one. That is this `share` of the job."""
        shots = [windows for windows in self._video.shots if len(windows[0].positions) > 1]
        pieces = [sampled(windows, self._tiles) for windows in shots]
        self._tally.begin("calibrate", share, sum(len(window.positions) for each in pieces for window, _ in each))
        for windows, each in zip(shots, pieces, strict=True):
            jobs = {f"sample-{windows[0].name}-{index}": partial(self._sample, *at) for index, at in enumerate(each)}
            samples, detections = zip(*self._work.share(jobs), strict=True)
            estimate = estimate_shot_blur(samples, detections, self._settings)
            self.estimate[windows[0].positions[0]] = replace(estimate, black=windows[0].shot.tone.black)

    def frames(self, share: float) -> Iterator[Tensor]:
        """The restored (C, H, W) frame of each valid position, on the CPU."""
        windows = list(itertools.chain(*self._video.shots))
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
        pieces = sum(sum(piece_costs(self._settings, count, tile).values()) for tile in self._tiles)
        return pieces + self._join_cost(window)

    def _join_cost(self, window: Window) -> float:
        return join_cost(len(window.positions), self._video.size, is_first=not window.number)

    def _jobs(self, window: Window) -> list[tuple[str, Callable[[], Piece]]]:
        return [
            (f"tile-{window.name}-{index}", partial(self._piece, window, tile))
            for index, tile in enumerate(self._tiles)
        ]

    def _sample(self, window: Window, tile: Tile) -> tuple[Sample, Detection]:
        def attempt(tiles: TileSettings) -> tuple[Sample, Detection]:
            self._analysed.clear()
            part = tile.parts(tiles)[0]
            frames = self._video.piece(window, part, self._device)
            motion = analyse_motion(frames, self._settings.registration, self._settings.steady.mask)
            if len(self._tiles) * sum(map(len, self._video.shots)) <= _SHORT:
                self._analysed[f"{window.name}-{part}"] = motion
            return sample_blur(frames, motion), Detection.of(frames, motion, self._settings.detection)

        with self._tally.stages({"calibrate": len(window.positions)}).run("calibrate"):
            return within_memory(attempt, self._affordable)

    def _piece(self, window: Window, tile: Tile) -> Piece:
        """A tile that a GPU can't hold is made of smaller ones, so that the work's layout never changes."""

        def attempt(tiles: TileSettings) -> Piece:
            if tiles != self._affordable:
                self._analysed.clear()
            self._affordable = tiles
            return self._stitch(split(tile.size, tiles), (self._restore(window, part) for part in tile.parts(tiles)))

        return within_memory(attempt, self._affordable)

    def _restore(self, window: Window, tile: Tile) -> Piece:
        settings, frames = self._settings, self._video.piece(window, tile, self._device)
        stages = self._tally.stages(piece_costs(settings, len(frames), tile))
        estimate, name = self.estimate.get(window.shot.positions[0], ShotBlur()), f"{window.name}-{tile}"
        restored, tilt = restore_window(
            frames, self._analysed.pop(name, None), estimate, settings, stages, self._priors
        )
        measures = Measures.of(frames, tilt, window.shot.tone.span, settings.registration)
        return Piece(restored.cpu(), None if tilt is None else tilt.cpu(), [measures])

    def _stitch(self, tiles: list[Tile], pieces: Iterator[Piece]) -> Piece:
        if len(tiles) == 1:
            return next(pieces)
        settings, measures = self._settings, []
        seams = Seams(tiles, settings.registration.spacing, settings.tiles.overlap, self._device)

        def met(tile: Tile, piece: Piece) -> Tensor:
            measures.extend(piece.measures)
            return piece.frames if piece.tilt is None else seams.meet(tile, piece.frames, piece.tilt)

        frames = stitch(tiles, map(met, tiles, pieces), settings.tiles)
        return Piece(frames, None if seams.tilt is None else seams.tilt.cpu(), measures)

    def _window(
        self, window: Window, before: Window, backlog: Iterator[tuple[str, Callable[[], object]]]
    ) -> tuple[list[Tensor], Measures]:
        """The frames that this window finishes, which are all but those that the next one shares."""
        pieces = (self._work.get(name, compute, backlog) for name, compute in self._jobs(window))
        stitched, settings = self._stitch(self._tiles, pieces), self._settings.windows
        whole = stitched.frames
        with self._tally.stages({"join": self._join_cost(window)}).run("join"):
            pictures: Iterator[Tensor] = (picture.to(self._device) for picture in whole)
            if window.number:
                pictures = join(self._work.load(f"tail-{before.name}"), whole, window.number, settings, self._device)
            finished = itertools.islice(pictures, len(whole) - (0 if window.is_last else settings.overlap))
            frames = [self._stored.export(frame) for frame in self._video.finish(window, finished)]
            if not window.is_last:
                self._work.save(f"tail-{window.name}", torch.stack([picture.cpu() for picture in pictures]))
        return frames, summarise(stitched.measures)  # type: ignore[return-value]
