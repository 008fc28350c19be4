"""Smooth trends over a clip's frames."""

import torch
from torch import Tensor


def trend_matrix(count: int, sigma: float, degree: int = 1, reach: int | None = None) -> Tensor:
    """(count, count) weights: row t gives, at frame t, the polynomial that best fits the frames within about `sigma`.

    Unlike a sliding mean it doesn't lag behind steady motion at a clip's ends.

    >>> (trend_matrix(5, 2.0) @ torch.arange(5.0)).round(decimals=3).abs()
    tensor([0., 1., 2., 3., 4.])
    """
    lag = torch.arange(count, dtype=torch.float64) - torch.arange(count)[:, None]
    root = torch.exp(-((lag / sigma) ** 2) / 4) * (lag.abs() <= (reach or count))
    powers = lag[..., None] ** torch.arange(min(degree + 1, count))
    return (torch.linalg.pinv(powers * root[..., None])[:, 0] * root).float()


def over_time(matrix: Tensor, values: Tensor) -> Tensor:
    return torch.tensordot(matrix.to(values), values, dims=1)
