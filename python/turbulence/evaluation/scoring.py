"""Every score of every method on one clip, in one pass over the frames."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, repeat

import numpy as np
from torch import Tensor

from turbulence.evaluation.alignment import Match, central_slopes, find_alignment, gaussian, lay
from turbulence.evaluation.case import INPUT, Case
from turbulence.evaluation.fidelity import sharpness, ssim
from turbulence.evaluation.footage import ScoredFrames, grey
from turbulence.evaluation.motion import Motion, motions, without_shimmer
from turbulence.pixels import as_tensor
from turbulence.progress import Advance

Perceptual = Callable[[Tensor, Tensor], Tensor]

_EXACT = 1e-10  # the least squared error, so that one exact frame counts as 100 dB and not as infinity
_COARSE = 4.0  # pixels: the scale at which footage shows its scene more than its turbulence
_ALIGNMENT_FRAMES = 32, 128  # a warp found from only 8 of 24 frames scores up to 0.9 dB too low
_ALIGNMENT_PIXELS = 2**26  # of all those frames together


@dataclass(frozen=True)
class Scores:
    """Means over the frames. A score is None where it lacks a truth, an input or a second frame."""

    psnr: float | None = None
    ssim: float | None = None
    aligned_psnr: float | None = None
    """After one smooth warp, the same for every frame, has laid the result on the truth."""
    aligned_ssim: float | None = None
    lpips: float | None = None
    e_warp: float | None = None
    """The squared change between frames along the truth's flow, or else the input's, occlusions left out."""
    xt_psnr: float | None = None
    """The mean PSNR of the x-t slices, one for each row."""
    sharpness: float | None = None
    input_psnr: float | None = None
    """PSNR against the input, both blurred past the shimmer. Lost motion lowers it. Only with no truth."""
    blurred: bool | None = None
    """Whether the result is softer than the input, in which case a low `e_warp` is no merit. Only with no truth."""
    jitter: float | None = None
    """The shift in pixels that would cause `e_warp`, which neither blur nor dimming shortens. Only with no truth."""
    rank: int | None = None
    """From 1, by `jitter`, among the methods that are not `blurred`."""


def ranked(scores: Mapping[str, Scores]) -> dict[str, Scores]:
    """Equal jitters share a rank."""
    running = {method: one.jitter for method, one in scores.items() if one.jitter is not None and not one.blurred}
    ranks = {method: 1 + sum(other < jitter for other in running.values()) for method, jitter in running.items()}
    return {method: replace(one, rank=ranks.get(method)) for method, one in scores.items()}


def _decibels(errors: np.ndarray, detailed: np.ndarray) -> float:
    """The mean PSNR of pieces. Those where the truth is blank, as in black bars or a fade, would swamp the rest."""
    return float(-10 * np.log10((errors[detailed] if detailed.any() else errors).clip(_EXACT)).mean())


def _mean(footage: ScoredFrames) -> np.ndarray:
    return reduce(np.add, map(grey, footage)).clip(0, len(footage)) / len(footage)


class _Tally:
    """One method's running scores."""

    def __init__(
        self, footage: ScoredFrames, truth: ScoredFrames | None, border: int, match: bool, lpips: Perceptual | None
    ) -> None:
        height, width = footage.size
        self._inner = slice(border, height - border), slice(border, width - border)
        self._lpips, self._match, self._previous = lpips, None, np.empty(0)
        self._values: dict[str, list[float]] = defaultdict(list)
        self._row_errors, self._detailed_rows = np.zeros(height - 2 * border), np.zeros(height - 2 * border, bool)
        if truth:
            count = int(np.clip(_ALIGNMENT_PIXELS // (height * width), *_ALIGNMENT_FRAMES))
            frames, truths = footage.spread(count), truth.spread(count)
            if match:
                self._match = Match.fit(_mean(frames), _mean(truths), self._inner, footage.name)
            self._places = find_alignment(zip(map(grey, map(self._prepare, frames)), map(grey, truths), strict=True))

    def _prepare(self, frame: np.ndarray) -> np.ndarray:
        return self._match(frame.clip(0, 1)) if self._match else frame.clip(0, 1)

    def add(self, frame: np.ndarray, truth: np.ndarray | None, motion: Motion | None) -> None:
        """`motion` leads from the frame before to this one."""
        frame = self._prepare(frame)
        self._values["sharpness"].append(sharpness(frame[self._inner]))
        if motion and (error := motion.warp_error(self._previous, frame, self._inner)) is not None:
            self._values["e_warp"].append(error)
            if truth is None:
                slopes = central_slopes(frame[self._inner])
                self._values["squared_slope"].append(float(sum(np.square(part).mean() for part in slopes)))
        self._previous = frame
        if truth is not None:
            self._compare(*np.broadcast_arrays(*(one[self._inner] for one in (frame, lay(frame, self._places), truth))))

    def _compare(self, plain: np.ndarray, aligned: np.ndarray, truth: np.ndarray) -> None:
        rows, detailed = np.square(plain - truth).mean((1, 2)), (truth[:, 1:] != truth[:, :-1]).any((1, 2))
        self._row_errors += rows
        self._detailed_rows |= detailed
        found = {
            "detailed": detailed.any(),
            "error": rows.mean(),
            "aligned_error": np.square(aligned - truth).mean(),
            "ssim": ssim(plain, truth),
            "aligned_ssim": ssim(aligned, truth),
        }
        if self._lpips:
            found["lpips"] = self._lpips(as_tensor(plain)[None], as_tensor(truth)[None]).item()
        for name, value in found.items():
            self._values[name].append(float(value))

    def add_likeness(self, frame: np.ndarray, raw: np.ndarray) -> None:
        difference = gaussian(grey(frame.clip(0, 1)) - grey(raw.clip(0, 1)), _COARSE)[self._inner]
        self._values["input_error"].append(float(np.square(difference).mean()))

    def scores(self) -> Scores:
        values = {name: np.array(column) for name, column in self._values.items()}
        if "error" in values:
            detailed, errors = values.pop("detailed") > 0, values.pop("error")
            values["psnr"] = np.array(_decibels(errors, detailed))
            values["aligned_psnr"] = np.array(_decibels(values.pop("aligned_error"), detailed))
            if len(errors) > 1:
                values["xt_psnr"] = np.array(_decibels(self._row_errors / len(errors), self._detailed_rows))
        if "input_error" in values:
            values["input_psnr"] = -10 * np.log10(values.pop("input_error").mean().clip(_EXACT))
        # A shift of d pixels, in any direction, changes each of the three channels by slope^2 d^2 / 2 on average.
        if slope := values.pop("squared_slope", np.zeros(1)).mean():
            values["jitter"] = np.sqrt(2 * values["e_warp"].mean() / (3 * slope))
        return Scores(**{name: column.mean().item() for name, column in values.items()})


def _guide(case: Case) -> Iterator[Motion | None]:
    """The motion that leads to each frame. All methods are held to the same one."""
    if case.truth:
        return chain([None], motions(case.truth))
    return chain([None], without_shimmer(motions(case.input))) if case.input else repeat(None)


def score(case: Case, border: int, match: bool, lpips: Perceptual | None, advance: Advance) -> dict[str, Scores]:
    tallies = [_Tally(footage, case.truth, border, match, lpips) for footage in case.methods.values()]
    for truth, motion, *frames in zip(case.truth or repeat(None), _guide(case), *case.methods.values(), strict=False):
        for tally, frame in zip(tallies, frames, strict=True):
            tally.add(frame, truth, motion)
            if case.input and not case.truth and tally is not tallies[0]:
                tally.add_likeness(frame, frames[0])
        advance(1 / len(case.reference))
    scores = {method: tally.scores() for method, tally in zip(case.methods, tallies, strict=True)}
    if case.truth or not case.input:
        return scores
    least = scores[INPUT].sharpness or 0
    return ranked({method: replace(found, blurred=(found.sharpness or 0) < least) for method, found in scores.items()})
