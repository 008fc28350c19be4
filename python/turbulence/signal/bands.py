"""Products with banded matrices, which filter or resample one axis of a picture."""

import math

import torch
from torch import Tensor

_BLOCK = 32  # of the longer side. Less skips more zeros, in more and smaller products


class Band:
    """A CPU takes it in blocks along the diagonal, so that time is linear in pixels. A GPU prefers one product."""

    @torch.inference_mode(False)
    def __init__(self, matrix: Tensor, device: torch.device) -> None:
        count = max(max(matrix.shape) // _BLOCK, 1) if device.type == "cpu" and max(matrix.shape) > 3 * _BLOCK else 1
        self._blocks = []
        for rows in matrix.split(math.ceil(len(matrix) / count)):
            used = rows.any(0).nonzero()[:, 0]
            span = slice(int(used[0]), int(used[-1]) + 1)
            self._blocks.append((span, rows[:, span].to(device, copy=True).contiguous()))

    def down(self, pictures: Tensor) -> Tensor:
        """`matrix @ pictures`."""
        return _join(
            [block.expand(*pictures.shape[:-2], -1, -1) @ pictures[..., span, :] for span, block in self._blocks], -2
        )

    def across(self, pictures: Tensor) -> Tensor:
        """`pictures @ matrix.T`."""
        return _join([pictures[..., span] @ block.T for span, block in self._blocks], -1)


def _join(parts: list[Tensor], axis: int) -> Tensor:
    return torch.cat(parts, axis) if len(parts) > 1 else parts[0]
