"""Structural similarity, as a loss and as a score."""

import torch
import torch.nn.functional as F
from torch import Tensor

SSIM_WINDOW = 11


def _local_means(pictures: Tensor) -> Tensor:
    offsets = torch.arange(SSIM_WINDOW, device=pictures.device, dtype=pictures.dtype) - SSIM_WINDOW // 2
    planes = pictures.flatten(0, -3)
    weights = (-((offsets / 1.5) ** 2) / 2).softmax(0).expand(len(planes), 1, 1, -1)
    means = F.conv2d(F.conv2d(planes, weights, groups=len(planes)), weights.mT, groups=len(planes))
    return means.unflatten(0, pictures.shape[:-2])


def ssim_map(a: Tensor, b: Tensor) -> Tensor:
    """SSIM (Wang et al. 2004) of (..., H, W) pictures in [0, 1], under a Gaussian window of 1.5 pixels.

    The result is (..., H - 10, W - 10): the places where the window fits.

    >>> ssim_map(torch.full((11, 12), 0.2), torch.full((11, 12), 0.4)).round(decimals=2)
    tensor([[0.8000, 0.8000]])
    """
    mean_a, mean_b, power, cross = _local_means(torch.stack([a, b, a * a + b * b, a * b]))
    product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
    brightness = (2 * product + 0.01**2) / (squares + 0.01**2)
    return brightness * (2 * (cross - product) + 0.03**2) / (power - squares + 0.03**2)
