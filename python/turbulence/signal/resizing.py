"""Pictures on a coarser or a finer grid that covers the same view."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from turbulence.signal.bands import Band

_LOBES = 5  # flat to 0.35 cycles per pixel of the coarser grid, which is where a working scale puts the finest detail


@functools.lru_cache(64)
def _lanczos(old: int, new: int, device: torch.device) -> Band:
    centres = (torch.arange(new, dtype=torch.float64) + 0.5) * old / new - 0.5
    stretch = max(old / new, 1)
    reach = int(_LOBES * stretch) + 1
    taps = centres.round().long()[:, None] + torch.arange(-reach, reach + 1)
    distance = (taps - centres[:, None]) / stretch
    weights = torch.sinc(distance) * torch.sinc(distance / _LOBES) * (distance.abs() < _LOBES)
    mirrored = taps.remainder(2 * old)
    mirrored = mirrored.minimum(2 * old - 1 - mirrored)
    matrix = torch.zeros(new, old).scatter_add_(1, mirrored, (weights / weights.sum(1, keepdim=True)).float())
    return Band(matrix, device)


def resize(pictures: Tensor, size: Sequence[int]) -> Tensor:
    """(..., H, W) pictures at that size, by a Lanczos filter that takes out what the coarser grid can't hold.

    >>> resize(torch.ones(6, 9), (2, 3)).round(decimals=5)
    tensor([[1., 1., 1.],
            [1., 1., 1.]])
    """
    if tuple(size) == pictures.shape[-2:]:
        return pictures
    rows, columns = (_lanczos(*axis, pictures.device) for axis in zip(pictures.shape[-2:], size, strict=True))
    if size[0] < pictures.shape[-2]:
        return columns.across(rows.down(pictures))
    return rows.down(columns.across(pictures))
