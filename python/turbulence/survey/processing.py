"""Whether a camera has worked on the frames, judged by how they differ.

A sensor's noise is white. Denoising, demosaicing and compression take its finest part away, and leave a spectrum that
falls gently. Shimmer colours the differences too, but its spectrum plunges towards the aperture's cut-off.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor

from turbulence.fitting.filters import luma
from turbulence.optics.psf import radial_frequency

_PAIRS = 8
_BLOCK = 16  # pixels
_BANDS = (0.25, 0.33, 0.48, 0.55, 0.75)  # cycles per pixel, between which lie four bands
_FAINTEST = 5e-4  # noise below this says nothing, as in frames that were rendered without any


def _ramp(value: Tensor, start: float, end: float) -> Tensor:
    return ((value - start) / (end - start)).clamp(0, 1)


def rawness(frames: Tensor) -> float:
    """1 for (T, C, H, W) frames as a sensor gave them, falling to 0 for processed ones."""
    stride = math.ceil(len(frames) / _PAIRS)
    changes = luma(frames[1::stride] - frames[:-1:stride])[:, 0]
    blocks = changes.unfold(1, _BLOCK, _BLOCK).unfold(2, _BLOCK, _BLOCK).flatten(1, 2)
    window = torch.sin(math.pi * (torch.arange(_BLOCK).to(frames) + 0.5) / _BLOCK) ** 2
    window = torch.outer(window, window) / window.square().sum()
    power = torch.fft.rfft2((blocks - blocks.mean((2, 3), keepdim=True)) * window).abs().square().mean(0)
    frequency = radial_frequency((_BLOCK, _BLOCK), frames.device)
    bands = torch.stack([power[:, (frequency >= low) & (frequency < high)].mean(1) for low, high in pairwise(_BANDS)])
    noisy = bands[0] > 1e-12
    if not noisy.any():
        return 1.0
    coarse, _, fine, finest = bands[:, noisy].clamp(min=_FAINTEST**2)
    whitest = coarse / fine <= (coarse / fine).quantile(0.3)  # where the scene adds least
    fall, step = (coarse / fine)[whitest].median(), (fine / finest)[whitest].median()
    return 1 - (_ramp(step, 1.2, 1.5) * _ramp(fall, 2, 3) * _ramp(fall, 14, 10)).item()
