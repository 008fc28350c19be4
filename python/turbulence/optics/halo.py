"""The light that falls beyond a PSF's support. It is faint and wide, so it is spread on a coarse grid."""

import functools
import math

import torch
import torch.nn.functional as F
from torch import Tensor

from turbkern import basis_conv, node_count
from turbulence.optics.parameters import STRONGEST
from turbulence.optics.psf import interpolate, short_exposure_mtf

_LEVELS = 2  # of the table, in each unit of D/r0
_FREQUENCIES = 400
_CELLS_IN_SUPPORT = 6
_REACH = 16  # cells
_FALL = 10 / 3  # between diffraction's radius^-3 and turbulence's radius^(-11/3)
_SPACING = 32  # of nodes that are all alike


@functools.cache
def _mean_mtfs() -> tuple[Tensor, Tensor]:
    frequency = (torch.arange(_FREQUENCIES) + 0.5) / _FREQUENCIES
    levels = range(round(_LEVELS * STRONGEST) + 1)
    return frequency, torch.stack([short_exposure_mtf(frequency, level / _LEVELS) for level in levels])


def halo_share(d_over_r0: Tensor, reach: float) -> Tensor:
    """The share of a mean short exposure's light beyond a square that reaches `reach` lambda/D each way.

    >>> halo_share(torch.tensor([0, 8.0]), 10).numpy().round(2)
    array([0.02, 0.08], dtype=float32)
    """
    from scipy.special import j1

    frequency, mtfs = _mean_mtfs()
    rim = 2 * math.pi * 1.11 * reach  # of the circle that leaves out as much of such a tail
    inside = (mtfs * rim * torch.from_numpy(j1(rim * frequency.numpy()))).mean(1)
    return interpolate((1 - inside).to(d_over_r0.device), _LEVELS * d_over_r0)


@functools.lru_cache(128)
def _kernel(half_support: float, device: torch.device) -> Tensor:
    """In cells."""
    axis = torch.arange(-_REACH, _REACH + 1, dtype=torch.float64, device="cpu")
    covered = (half_support + 0.5 - axis.abs()).clamp(0, 1)
    kernel = (1 - covered[:, None] * covered) * torch.hypot(axis[:, None], axis).clamp(min=1) ** -_FALL
    return (kernel / kernel.sum()).float()[None].to(device)


def halo_of(pictures: Tensor, support: int) -> Tensor:
    """(N, C, H, W) pictures as they would be if all their light fell beyond a `support` of that many pixels."""
    cell = max(round(support / _CELLS_IN_SUPPORT), 1)
    coarse = F.avg_pool2d(pictures, cell, ceil_mode=True)
    weights = coarse.new_ones(len(coarse), 1, *node_count(coarse.shape[2:], _SPACING))
    with torch.inference_mode(False):  # the cached kernel may later meet autograd
        kernel = _kernel(support / 2 / cell, coarse.device)
    spread = basis_conv(coarse, weights, kernel.to(coarse.dtype), _SPACING)
    return F.interpolate(spread, scale_factor=cell, mode="bilinear")[..., : pictures.shape[2], : pictures.shape[3]]
