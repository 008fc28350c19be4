"""ConVRT's losses, by the paper's equations. Frames are (N, C, H, W)."""

import torch
from torch import Tensor

from turbulence.signal.ssim import ssim_map


def ssim_loss(predicted: Tensor, supervision: Tensor) -> Tensor:
    return 1 - ssim_map(predicted, supervision).mean()


def temporal_loss(shift: Tensor, disparity: Tensor | float) -> Tensor:
    """(1 - disparity) |warp|_1, equation 3: what is far away should not move.

    >>> temporal_loss(torch.tensor([3.0, -1.0]).view(1, 2, 1, 1), disparity=0.75)
    tensor(1.)
    """
    return ((1 - disparity) * shift.abs().sum(1, keepdim=True)).mean()


def text_loss(cosines: Tensor) -> Tensor:
    """Equation 2, for each pair of prompts: CLIP's cosines (N, pairs, 2) -> (pairs,).

    >>> text_loss(torch.tensor([[[0.75, 0.25]]]))
    tensor([-0.5000])
    """
    positive, negative = torch.unbind(cosines, -1)
    return (negative - positive).mean(0)
