"""A gradient that many threads add to.

On a GPU, atomic additions land in no fixed order, and float sums depend on the order. Integer sums don't, so under
`torch.use_deterministic_algorithms(True)` the terms are scaled and added as int64.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from turbkern.reference._indexing import working_dtype


class ScatterSum:
    """The zeroed `sums` that a kernel adds to, and the `scale` that it applies to each term, if any.

    No element's terms may add up, in absolute value, to more than `count` times the factors' greatest magnitudes.
    """

    def __init__(self, backend: str, wanted: bool, shape: Sequence[int], count: int, *factors: Tensor) -> None:
        self.sums: Tensor | None = None
        self.scale: Tensor | None = None
        if not wanted:
            return
        dtype = working_dtype(factors[0].dtype)
        if backend == "cuda" and torch.are_deterministic_algorithms_enabled():
            peaks = torch.stack([torch.linalg.vector_norm(factor, torch.inf) for factor in factors]).double()
            # A factor that isn't finite makes the scale 0 or NaN, and so the whole gradient NaN.
            self.scale = 2.0**62 / (count * peaks.prod()).clamp(min=1e-280)
            dtype = torch.int64
        self.sums = factors[0].new_zeros(shape, dtype=dtype)

    def result(self) -> Tensor | None:
        return self.sums if self.sums is None or self.scale is None else self.sums.double() / self.scale
