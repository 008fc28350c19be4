"""The range of values that the footage uses. Methods see it stretched to [0, 1]."""

import math
from dataclasses import dataclass

from torch import Tensor

_STRAY = 0.1  # how far noise may carry floats past black or white, relative to their range
_FARTHEST = 10.0  # ranges above black, from where a gamma's curve is as good as straight


@dataclass(frozen=True)
class Tone:
    low: float
    high: float

    @property
    def span(self) -> float:
        return self.high - self.low or 1.0

    @property
    def black(self) -> float:
        """Where no light would lie, once stretched."""
        return min(max(-self.low / self.span, -_FARTHEST), 0)

    def stretch(self, frames: Tensor) -> Tensor:
        return (frames - self.low) / self.span

    def undo(self, image: Tensor) -> Tensor:
        """Back on the footage's scale. Black and white bound it, unless the footage itself went far past them."""
        slack = _STRAY * self.span
        black = min(self.low, 0) if self.low >= -slack else -math.inf
        white = max(self.high, 1) if self.high <= 1 + slack else math.inf
        return (image * self.span + self.low).clamp(black, white)
