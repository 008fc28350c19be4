"""Columns or rows of the sensor that are too bright or too dark."""

import torch
import torch.nn.functional as F
from torch import Tensor

from turbulence.preprocess.hot_pixels import HALO, TWINKLE
from turbulence.preprocess.stillness import Stillness

_FAINTEST = 0.01  # of the picture's range
_AGREEING = 0.9  # the share of its length along which a line stands out
_MOST = 0.04  # the share of the lines that may be hot


def _hot_columns(mean: Tensor, swing: Tensor) -> Tensor:
    """A (C, W) mask of those, one or two wide, that stand out along their length, hold still and have no halo."""
    mean, swing = (one[:, :: len(one[0]) // 128 + 1] for one in (mean, swing))
    steps, swings = mean.diff(dim=2), swing.median(1).values
    usual = steps.median(1).values
    usual *= (steps / usual[:, None] > 1 / 3).float().mean(1) > _AGREEING
    found = torch.zeros(swings.shape, dtype=torch.bool)
    for width in 1, 2:
        before, rise, *_, fall, after = usual.unfold(1, width + 3, 1).unbind(2)
        near = swings.unfold(1, width + 4, 1)
        steady = near[..., 1:-1].amax(2) < 2 * near[..., :: width + 3].amax(2) + TWINKLE * rise.abs()
        hot = steady & (rise.abs() > _FAINTEST * (mean.max() - mean.min())) & ((rise + fall).abs() < rise.abs() / 2)
        hot &= (before / rise < HALO) & (after / fall < HALO)
        for column in range(width):
            found |= F.pad(hot, (2 + column, 1 + width - column))
    return found


def find_hot_lines(mean: Tensor, swing: Tensor, fine: Stillness) -> tuple[Tensor, int]:
    """Their pixels' channel, row and column (K, 3), and their number, from the (C, H, W) mean and range of some frames.

    Where both a column and a row show, they are cross hairs. In calm footage, a line may be the scene's.
    """
    columns, rows = _hot_columns(mean, swing), _hot_columns(mean.mT, swing.mT)
    lines = columns[:, None] | rows[..., None]
    if columns.any() == rows.any() or lines.any(0).float().mean() > _MOST or not fine.scene_moves(lines.any(0)):
        return torch.empty(0, 3, dtype=torch.long), 0
    return lines.nonzero(), int(columns.any(0).sum() + rows.any(0).sum())
