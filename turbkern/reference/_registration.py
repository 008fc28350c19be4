"""A Gauss-Newton step of elastic registration."""

import torch
from torch import Tensor

from turbkern.reference._indexing import upsample, working_dtype
from turbkern.reference._resample import resample
from turbkern.reference._sampling import warp


def _view(
    frames: Tensor, flow: Tensor, trust: Tensor | None, spacing: int, margin: float, floor: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The warped frames, and each pixel's weight without the margin and the floor, and with them."""
    dtype, (height, width) = working_dtype(frames.dtype), frames.shape[2:]
    dense = upsample(flow.to(dtype), height, width, spacing)
    x = torch.arange(width, device=flow.device) + dense[:, :1]
    y = torch.arange(height, device=flow.device)[:, None] + dense[:, 1:]
    inside_by = torch.minimum(torch.minimum(x, width - 1 - x), torch.minimum(y, height - 1 - y))
    seen, near = ((1 + inside_by + past).clamp(0, 1) * (1 if trust is None else trust) for past in (0, margin))
    return warp(frames.to(dtype), dense, "catmull_rom"), seen, near + floor


def warp_sum(
    frames: Tensor, flow: Tensor, trust: Tensor | None = None, spacing: int = 1, margin: float = 0, floor: float = 0
) -> Tensor:
    """See `turbkern.warp_sum`."""
    moved, _, near = _view(frames, flow, trust, spacing, margin, floor)
    return torch.cat([near * moved, near], 1).sum(0).to(frames.dtype)


def flow_equations(
    frames: Tensor,
    reference: Tensor,
    flow: Tensor,
    trust: Tensor | None = None,
    spacing: int = 1,
    margin: float = 0,
    floor: float = 0,
) -> Tensor:
    """See `turbkern.flow_equations`."""
    moved, seen, near = _view(frames, flow, trust, spacing, margin, floor)
    mismatch, middle = reference - moved, (reference + moved) / 2
    x, y = (torch.gradient(middle, dim=axis)[0] if middle.shape[axis] > 1 else 0 * middle for axis in (3, 2))

    def collect(*terms: Tensor, mean: bool = False) -> Tensor:
        return resample(torch.cat(terms, 1), flow.shape[2:], spacing, "hat", spacing, normalize=mean)

    system = collect(seen * x * x, seen * y * y, seen * x * y, seen * x * mismatch, seen * y * mismatch)
    return torch.cat([system, collect(near * mismatch**2, mean=True), collect(x * x + y * y)], 1).to(frames.dtype)


def _membrane(flow: Tensor) -> Tensor:
    """The gradient of half the sum of squared differences between neighbouring nodes."""
    down, across = flow.diff(dim=2), flow.diff(dim=3)
    return -torch.nn.functional.pad(down, (0, 0, 1, 1)).diff(dim=2) - torch.nn.functional.pad(across, (1, 1)).diff(
        dim=3
    )


def solve_flow(curvature: Tensor, pull: Tensor, flow: Tensor, stiffness: Tensor, steps: int = 8) -> Tensor:
    """See `turbkern.solve_flow`."""
    dtype = curvature.dtype
    curvature, pull, flow, stiffness = (x.to(working_dtype(dtype)) for x in (curvature, pull, flow, stiffness))
    along, across, stiffness = curvature[:, :2], curvature[:, 2:], stiffness.reshape(-1, 1, 1, 1)
    diagonal = along + 4 * stiffness
    scale = diagonal.amax(1, keepdim=True)  # keeps the determinant in range
    determinant = diagonal[:, :1] / scale * diagonal[:, 1:] - across / scale * across

    def precondition(residual: Tensor) -> Tensor:
        return (diagonal.flip(1) / scale * residual - across / scale * residual.flip(1)) / determinant

    def dot(a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum((1, 2, 3), keepdim=True)

    tiny = torch.finfo(pull.dtype).tiny
    solution, residual = torch.zeros_like(pull), pull - stiffness * _membrane(flow)
    direction = precondition(residual)
    energy = dot(residual, direction)
    for _ in range(steps):
        change = along * direction + across * direction.flip(1) + stiffness * _membrane(direction)
        length = energy / dot(direction, change).clamp(min=tiny)
        solution, residual = solution + length * direction, residual - length * change
        scaled = precondition(residual)
        before, energy = energy, dot(residual, scaled)
        direction = scaled + energy / before.clamp(min=tiny) * direction
    return solution.to(dtype)
