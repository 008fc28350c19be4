"""A floor under the blur that needs no model: the scene is at least as sharp as its sharpest frame."""

import math

import torch
from torch import Tensor

from turbulence.fitting.filters import squared_slope
from turbulence.fitting.spectra import ring_frequencies

_SCALE = 0.8  # pixels; finer slopes are mostly noise
_MARGIN = 3.0  # the power of the shortfall to make up, since even the sharpest frame is blurred
_MOST = 1.25  # frames also owe slope to their jagged edges, so a large shortfall proves little


def shortfall(stack: Tensor, deviations: Tensor) -> float:
    """The rms slope of the sharpest registered frame, less its noise, over that of the stack. All are brightness."""
    noise = squared_slope(deviations, _SCALE).mean(0).median()
    sharpest = squared_slope(stack + deviations, _SCALE).mean((1, 2)).max() - noise
    return (sharpest / (squared_slope(stack, _SCALE).mean() + 1e-12)).clamp(min=1).sqrt().item()


def at_least(mtf: Tensor, power: Tensor, shortfall: float) -> Tensor:
    """`mtf`, with enough Gaussian blur added for a stack of that `power` curve to make up its shortfall."""
    frequency = ring_frequencies(mtf.device)
    weight = (
        power
        * frequency
        * torch.sin(2 * math.pi * frequency) ** 2
        * torch.exp(-((2 * math.pi * _SCALE * frequency) ** 2))
    )
    candidates = mtf * torch.exp(-torch.linspace(0, 25, 126).to(mtf)[:, None] * frequency**2)
    gains = ((weight / candidates.clamp(min=0.2) ** 2).sum(1) / weight.sum()).sqrt()
    return candidates[(gains[:-1] < min(shortfall**_MARGIN, _MOST)).sum()]
