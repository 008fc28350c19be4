"""One clip's results, with what they are judged against, checked before any long work."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from turbulence.errors import InputError
from turbulence.evaluation.footage import ScoredFrames, Source
from turbulence.media.clip import Region

INPUT = "(input)"
TRUTH = "(truth)"
SMALLEST_SIDE = 16


class Case:
    def __init__(
        self,
        restored: Mapping[str, Source],
        *,
        truth: Source | None = None,
        input: Source | None = None,
        frames: slice | None = None,
        roi: Region | None = None,
    ) -> None:
        """
        Args:
            restored: Each method's result, by the method's name.
            truth: What the results should be, frame for frame.
            input: What they were made from. It is scored too; beside stills, by its first frame.
            frames: The frames that were restored, which cuts the input, and the truth unless it is one picture.
            roi: The region that was restored, as x, y, width, height, which cuts both.

        Raises:
            InputError: If any of them can't be read, or they differ in length or size.
        """
        if not restored or {INPUT, TRUTH} & set(restored):
            raise InputError(f"Give at least one result to score, under a name other than {INPUT} and {TRUTH}.")
        results = {method: ScoredFrames.open(source, method) for method, source in restored.items()}
        first = next(iter(results.values()))
        self.truth = None if truth is None else ScoredFrames.open(truth, "the truth").cut(frames, roi)
        self.input = None if input is None else ScoredFrames.open(input, "the input").cut(frames, roi)
        if self.input and len(first) == 1:
            self.input = self.input[:1]
        self.methods = ({INPUT: self.input} if self.input else {}) | results
        self.reference = self.truth or self.input or first
        for footage in (*results.values(), self.input, self.truth):
            if footage:
                _check(footage, self.reference)

    @property
    def paths(self) -> list[Path]:
        """The files and folders that it reads."""
        return [path for footage in (*self.methods.values(), self.reference) for path in footage.paths]


def _check(footage: ScoredFrames, reference: ScoredFrames) -> None:
    if (len(footage), footage.size) != (len(reference), reference.size):
        raise InputError(
            f"{footage.name} is {footage}, but {reference.name} is {reference}. "
            "If only a part was restored, give the same --frames and --roi."
        )
    if min(footage.size) < SMALLEST_SIDE:
        raise InputError(f"{footage.name} is {footage}: each side needs at least {SMALLEST_SIDE} pixels.")
    low, high = np.percentile(footage.first()[::4, ::4], [1, 99])
    if low < -0.5 or high > 1.5:  # a result that was not clipped may overshoot
        raise InputError(
            f"{footage.name} runs from about {low:.4g} to {high:.4g}, but scores take 0 as black and 1 as white. "
            "Scale it to that range."
        )
