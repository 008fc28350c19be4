"""Opponent colours: brightness and two colour differences. It is a rotation, so white noise stays white."""

import torch
from torch import Tensor


def _axes(pictures: Tensor) -> Tensor:
    channels = pictures.shape[-3]
    axes = pictures.new_tensor([[1, 1, 1], [1, 0, -1], [1, -2, 1]])[:channels, :channels]
    return axes / axes.norm(dim=1, keepdim=True)


def to_opponent(pictures: Tensor) -> Tensor:
    """(..., 3, H, W) RGB to opponent colours; (..., 1, H, W) grey stays as it is."""
    return torch.einsum("dc,...chw->...dhw", _axes(pictures), pictures)


def from_opponent(pictures: Tensor) -> Tensor:
    return torch.einsum("dc,...dhw->...chw", _axes(pictures), pictures)
