"""Opponent colours: brightness and two colour differences. It is a rotation, so white noise stays white."""

import functools

import torch
from torch import Tensor


@functools.cache  # sending it to a GPU waits for all the work before it
@torch.inference_mode(False)
def _matrix(channels: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    axes = torch.tensor([[1, 1, 1], [1, 0, -1], [1, -2, 1]], dtype=dtype, device=device)[:channels, :channels]
    return axes / axes.norm(dim=1, keepdim=True)


def _axes(pictures: Tensor) -> Tensor:
    return _matrix(pictures.shape[-3], pictures.dtype, pictures.device)


def _mix(matrix: Tensor, pictures: Tensor) -> Tensor:
    """A batched product reads the pictures where they lie. `einsum` would first copy them, channels outermost."""
    return (matrix.expand(*pictures.shape[:-3], -1, -1) @ pictures.flatten(-2)).view(pictures.shape)


def to_opponent(pictures: Tensor) -> Tensor:
    """(..., 3, H, W) RGB to opponent colours; (..., 1, H, W) grey stays as it is."""
    return _mix(_axes(pictures), pictures)


def from_opponent(pictures: Tensor) -> Tensor:
    return _mix(_axes(pictures).T, pictures)
