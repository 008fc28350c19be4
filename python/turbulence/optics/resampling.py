"""Moving a picture by fractions of a pixel without softening it."""

import torch
from torch import Tensor

from turbkern import warp


def _axes(flow: Tensor) -> list[Tensor]:
    return [torch.arange(length, dtype=flow.dtype, device=flow.device) for length in flow.shape[-2:]]


def pixel_grid(flow: Tensor) -> Tensor:
    """The x and y of every pixel of a flow: (2, H, W)."""
    rows, columns = _axes(flow)
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"))


def displace(pictures: Tensor, flow: Tensor) -> Tensor:
    """`pictures(p + flow(p))`, for pictures (N or 1, C, H, W) and a flow (N, 2, H, W).

    A cubic alone loses a third of the contrast at 0.35 cycles per pixel, between pixels. On a doubled grid it doesn't.
    """
    return warp(pictures, flow, mode="lanczos")


def clearance(flow: Tensor) -> Tensor:
    """How many pixels p + flow(p) lies inside the picture, negative outside it: (N, 1, H, W)."""
    (rows, columns), (dx, dy) = _axes(flow), flow.split(1, 1)
    return torch.minimum(_inside_by(columns, dx), _inside_by(rows[:, None], dy))


def _inside_by(places: Tensor, shift: Tensor) -> Tensor:
    middle = (len(places) - 1) / 2
    return middle - (places - middle + shift).abs()


def fade_outside(inside_by: Tensor) -> Tensor:
    """1 where a `clearance` is not negative, falling to 0 a pixel further out."""
    return (1 + inside_by).clamp(0, 1)


def in_view(flow: Tensor) -> Tensor:
    """How far each p + flow(p) counts as in the picture, from 0 to 1: (N, 1, H, W)."""
    return fade_outside(clearance(flow))
