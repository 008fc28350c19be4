"""Filling holes in pictures smoothly from their surroundings."""

import torch.nn.functional as F
from torch import Tensor


def inpaint(pictures: Tensor, holes: Tensor) -> Tensor:
    """(N, C, H, W) pictures, filled in from ever coarser means where the (N or 1, 1, H, W) `holes` are 1."""

    def filled(total: Tensor, known: Tensor) -> Tensor:
        if max(total.shape[-2:]) == 1:
            return total / known.clamp(min=1e-12)
        coarse_total, coarse_known = (F.avg_pool2d(one, 3, 2, 1, count_include_pad=False) for one in (total, known))
        gain = 1 / coarse_known.clamp(min=0.5)  # a place that is half known needs nothing coarser
        coarse = filled(coarse_total * gain, coarse_known * gain)
        return total + (1 - known) * F.interpolate(coarse, total.shape[-2:], mode="bilinear")

    return filled(pictures * (1 - holes), 1 - holes)
