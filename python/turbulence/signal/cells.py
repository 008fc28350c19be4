"""*Cells*: a picture's local means, every few pixels. Masks and robust weights are kept on them."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from turbkern import resample
from turbulence.optics.psf import interpolate
from turbulence.signal.filters import smooth

CELL = 4  # pixels


def to_cells(pictures: Tensor) -> Tensor:
    return smooth(pictures, CELL / 2, stride=CELL)


def from_cells(cells: Tensor, size: Sequence[int], stride: int = 1, corner: Sequence[int] = (0, 0)) -> Tensor:
    """(..., h, w) cells at every `stride`-th pixel of an area of that size, whose first row and column are `corner`."""
    if not any(corner) and all(length <= CELL * count for length, count in zip(size, cells.shape[-2:], strict=True)):
        return resample(cells, [math.ceil(length / stride) for length in size], stride / CELL)
    for length, start in zip(size[::-1], corner[::-1], strict=True):
        cells = interpolate(cells, torch.arange(start, start + length, stride, device=cells.device) / CELL).mT
    return cells


def widen(cells: Tensor, reach: int) -> Tensor:
    """The largest value within `reach` cells of each in (..., H, W)."""
    for _ in range(2):
        padded = F.pad(cells, (reach, reach))
        for start in range(2 * reach + 1):
            cells = cells.maximum(padded[..., start : start + cells.shape[-1]])
        cells = cells.mT
    return cells
