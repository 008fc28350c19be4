"""Separable filters, as a matrix on each side."""

from collections.abc import Sequence

import torch
from torch import Tensor

from turbkern.reference._indexing import working_dtype

REACH = {"gaussian": 4, "hat": 1}  # in widths; from there on the weights are 0


def profile(distance: Tensor, kernel: str) -> Tensor:
    """The weight at a distance in widths."""
    weight = torch.exp(-(distance**2) / 2) if kernel == "gaussian" else 1 - distance.abs()
    return weight * (distance.abs() < REACH[kernel] - 1e-9)  # so that rounding never lets the end in


def total(weights: Tensor) -> Tensor:
    """What normalises each row. One with no weight stays 0."""
    return weights.sum(1, keepdim=True).clamp(min=1e-30)


def resample(
    image: Tensor, size: Sequence[int], step: float = 1, kernel: str = "hat", width: float = 1, normalize: bool = True
) -> Tensor:
    """See `turbkern.resample`."""

    def matrix(count: int, length: int) -> Tensor:
        centres = torch.arange(count, dtype=torch.float64) * step
        weights = profile((torch.arange(length) - centres[:, None]) / width, kernel)
        return (weights / total(weights) if normalize else weights).to(working_dtype(image.dtype)).to(image.device)

    rows, columns = map(matrix, size, image.shape[-2:])
    return (rows @ image.to(rows.dtype) @ columns.T).to(image.dtype)
