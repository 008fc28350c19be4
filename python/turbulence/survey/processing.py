"""Whether a camera has worked on the frames, judged by their noise."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from turbulence.fitting.filters import luma

_PAIRS = 12
_BLOCK = 12  # pixels
_FAINTEST = 7e-4  # noise below this says nothing, as in frames that were rendered without any
_PROCESSED, _RAW = 0.35, 0.6  # the noise's whiteness


def rawness(frames: Tensor) -> float:
    """1 for (T, C, H, W) frames as a sensor gave them, falling to 0 for denoised, demosaiced or compressed ones.

    A sensor's noise is white: as strong at the finest scale as at twice that. Processing takes the finest away.
    The scene's shimmer colours the noise too, so the whitest places decide.
    """
    changes = luma(frames).diff(dim=0)[:: math.ceil(len(frames) / _PAIRS)]
    curvature = changes.new_tensor([1, -2, 1])
    kernel = torch.outer(curvature, curvature)[None, None]
    bands = F.conv2d(changes, kernel)[..., 1:-1, 1:-1], F.conv2d(changes, kernel, dilation=2)
    finest, coarser = (F.avg_pool2d(band.square().mean(0), _BLOCK).flatten() for band in bands)
    noisy = coarser > 1e-10
    if not noisy.any():
        return 1.0
    floor = 2 * kernel.square().sum() * _FAINTEST**2
    whiteness = (finest.maximum(floor) / coarser.maximum(floor))[noisy].quantile(0.95)
    return ((whiteness - _PROCESSED) / (_RAW - _PROCESSED)).clamp(0, 1).item()
