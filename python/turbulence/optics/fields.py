"""Random fields of Zernike coefficients with the statistics of uniform air."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from turbkern import node_count, psd_sample
from turbulence.optics.correlation import path_spectrum
from turbulence.optics.parameters import Optics
from turbulence.optics.zernike import noll_factor

_STEP = 0.2  # between neighbouring frequencies, relative
_HIGHEST = 40.0  # cycles per footprint


class ZernikeFields:
    """Draws the coefficients of `modes`, in radians, across a picture of `size`.

    The analytic spectrum is sampled at frequencies that crowd towards zero, so the fields neither repeat nor lack
    the slow part that moves a whole frame.
    """

    def __init__(self, optics: Optics, modes: Sequence[int], size: Sequence[int], device: torch.device) -> None:
        lowest = min(0.1 * optics.footprint / max(size), 0.1)
        count = math.ceil(math.asinh(_HIGHEST / lowest) / _STEP)
        steps = _STEP * torch.arange(-count, count + 1, dtype=torch.float64)
        frequency, width = lowest * torch.sinh(steps), lowest * torch.cosh(steps) * _STEP
        power = path_spectrum(modes, frequency[:, None], frequency) * width[:, None] * width
        power[:, count, count] = (1 - power.sum((1, 2))).clamp(min=0)  # too slow to vary across the picture
        power /= power.sum((1, 2), keepdim=True)
        self._size = size
        self._frequency = (frequency / optics.footprint).float().to(device)
        self._amplitude = power.sqrt().float().to(device)
        self._mixing = (noll_factor(modes) * optics.phase_scale).float().to(device)

    def noise(self, count: int, generator: torch.Generator) -> Tensor:
        """The randomness of `count` independent frames."""
        return torch.randn(count, *self._amplitude.shape, generator=generator).to(self._amplitude.device)

    def at_nodes(self, noise: Tensor, spacing: int, rows: slice = slice(None)) -> Tensor:
        """Those `rows` of the modes at every `spacing`-th pixel: (count, modes, h, w)."""
        mixing = self._mixing[rows]
        used = mixing.any(0)
        nodes, frequency = node_count(self._size, spacing), self._frequency
        return psd_sample(self._amplitude[used], noise[:, used], frequency, frequency, nodes, spacing, mixing[:, used])
