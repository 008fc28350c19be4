"""Linear filters on (..., H, W) pictures, and the passage between pixels and nodes."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from turbkern import node_count, resample


def luma(pictures: Tensor) -> Tensor:
    """(..., C, H, W) -> (..., 1, H, W). The plain mean is the channel mix with the least noise."""
    return pictures.mean(-3, keepdim=True)


def slopes(pictures: Tensor) -> Tensor:
    """Central differences along x and y: (..., 1, H, W) -> (..., 2, H, W)."""
    return torch.cat(torch.gradient(pictures, dim=(-1, -2)), -3)


def differences(pictures: Tensor) -> Tensor:
    """Forward differences along x and y, zero at the far edges: (..., H, W) -> (2, ..., H, W)."""
    return torch.stack(
        [pictures.diff(dim=-1, append=pictures[..., -1:]), pictures.diff(dim=-2, append=pictures[..., -1:, :])]
    )


def smooth(pictures: Tensor, sigma: float, stride: int = 1) -> Tensor:
    """A Gaussian mean around every `stride`-th pixel, of the pixels that exist."""
    return resample(pictures, [math.ceil(length / stride) for length in pictures.shape[-2:]], stride, "gaussian", sigma)


def squared_slope(pictures: Tensor, sigma: float) -> Tensor:
    """The gradient's squared length at a scale of `sigma` pixels: (..., 1, H, W) -> (..., H, W)."""
    return slopes(smooth(pictures, sigma)).square().sum(-3)


class Nodes:
    """A grid with a node on every `spacing`-th pixel; a field is bilinear between its nodes."""

    def __init__(self, size: Sequence[int], spacing: int) -> None:
        self.size, self.spacing, self.shape = tuple(size), spacing, node_count(size, spacing)

    def spread(self, field: Tensor) -> Tensor:
        """(..., h, w) at the nodes -> (..., H, W) at the pixels."""
        return resample(_of_size(field, self.shape), self.size, 1 / self.spacing)

    def collect(self, pictures: Tensor) -> Tensor:
        """The transpose of `spread`: each node's weighted sum of the pixels around it."""
        return resample(_of_size(pictures, self.size), self.shape, self.spacing, width=self.spacing, normalize=False)

    def mean(self, pictures: Tensor) -> Tensor:
        """Each node's weighted mean of the pixels around it."""
        return resample(_of_size(pictures, self.size), self.shape, self.spacing, width=self.spacing)


def _of_size(pictures: Tensor, size: tuple[int, ...]) -> Tensor:
    if pictures.shape[-2:] != size:
        raise ValueError(f"expected (..., {size[0]}, {size[1]}) on this grid of nodes, got {tuple(pictures.shape)}")
    return pictures


def ramp(value: Tensor, start: float, end: float) -> Tensor:
    """0 at `start` and 1 at `end`, straight between them and level beyond."""
    return ((value - start) / (end - start)).clamp(0, 1)


def conjugate_gradients(
    apply: Callable[[Tensor], Tensor], target: Tensor, precondition: Callable[[Tensor], Tensor], steps: int
) -> Tensor:
    """Approach the x with `apply(x) = target`, separately for each item along the first axis."""

    def dot(a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum(tuple(range(1, a.ndim)), keepdim=True)

    tiny = torch.finfo(target.dtype).tiny
    solution, residual = torch.zeros_like(target), target.clone()
    direction = precondition(residual)
    energy = dot(residual, direction)
    for _ in range(steps):
        change = apply(direction)
        length = energy / dot(direction, change).clamp(min=tiny)
        solution.addcmul_(length, direction)
        residual.addcmul_(length, change, value=-1)
        scaled = precondition(residual)
        before, energy = energy, dot(residual, scaled)
        direction = torch.addcmul(scaled, energy / before.clamp(min=tiny), direction)
    return solution
