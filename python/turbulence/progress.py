"""The account of a job's stages: how long each took, and how far along the whole is."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import torch

Progress = Callable[[str, float], None]
"""Told the current stage's name and the share of the whole job that is done."""

Advance = Callable[[float], None]
"""Told that a further share of one piece of work is done. The shares add up to 1."""


class Stages:
    def __init__(
        self, costs: Mapping[str, float], pieces: int, progress: Progress | None, device: torch.device
    ) -> None:
        """`costs` are the stages' expected times, in any unit. Each stage runs once for each piece."""
        self.seconds: dict[str, float] = {}
        self._shares = {name: cost / sum(costs.values()) for name, cost in costs.items()}
        self._pieces, self._progress, self._device, self._done = pieces, progress, device, 0.0

    @contextmanager
    def run(self, name: str, pieces: int | None = None) -> Iterator[Advance]:
        """`pieces` is how often this stage runs, if not once for each piece."""
        span = self._shares[name] / (pieces or self._pieces)
        end = self._done + span

        def advance(share: float) -> None:
            self._done = min(self._done + share * span, end)
            if self._progress:
                self._progress(name, round(self._done, 9))

        advance(0)
        start = time.perf_counter()
        with torch.profiler.record_function(name):
            yield advance
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start
        advance(1)


class Tally:
    """The account of a job whose pieces differ in size, and may have been done elsewhere."""

    def __init__(self, progress: Progress | None, device: torch.device) -> None:
        self.seconds: dict[str, float] = {}
        self._progress, self._device = progress, device
        self._done = self._end = self._rate = 0.0

    def begin(self, name: str, share: float, cost: float) -> None:
        """End the last part, and begin one that is this `share` of the job, and whose stages add up to `cost`."""
        self._done, self._end, self._rate = self._end, min(self._end + share, 1), share / (cost or 1)
        self._tell(name)

    def stages(self, costs: Mapping[str, float], pieces: int = 1) -> Stages:
        """For some of the current part's pieces, which together have these costs."""
        start, span = self._done, sum(costs.values()) * self._rate

        def progress(name: str, share: float) -> None:
            self._done = max(self._done, min(start + share * span, self._end))
            self._tell(name)

        stages = Stages(costs, pieces, progress, self._device)
        stages.seconds = self.seconds
        return stages

    def finish(self, name: str) -> None:
        self._done = 1
        self._tell(name)

    def _tell(self, name: str) -> None:
        if self._progress:
            self._progress(name, round(self._done, 9))
