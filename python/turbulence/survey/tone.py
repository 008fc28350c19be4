"""The range of values that the footage uses. Methods see it stretched to [0, 1]."""

import math
from dataclasses import dataclass
from typing import Self

from torch import Tensor

from turbulence.pixels import as_float


@dataclass(frozen=True)
class Tone:
    low: float
    high: float

    @classmethod
    def of(cls, frames: Tensor) -> Self:
        lows, highs = zip(*(as_float(frame).aminmax() for frame in frames), strict=True)
        return cls(float(min(lows)), float(max(highs)))

    @property
    def span(self) -> float:
        return self.high - self.low or 1.0

    def stretch(self, frames: Tensor) -> Tensor:
        return (as_float(frames) - self.low) / self.span

    def undo(self, image: Tensor) -> Tensor:
        """Back on the footage's scale, and neither below black nor above white unless the footage went there."""
        return (image * self.span + self.low).clamp(
            0 if self.low >= 0 else -math.inf, 1 if self.high <= 1 else math.inf
        )
