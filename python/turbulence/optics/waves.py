"""Uniform Kolmogorov air, as a sum of plane waves of phase that each lie in one layer of the path.

One wave drives every Zernike mode at every scene point and time. So the modes have all their cross-terms, at every
separation, and wind is only a turn of each wave's phase.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import jv
from torch import Tensor

from turbulence.optics.zernike import STRUCTURE_CONSTANT, azimuthal, orders

WAVES = 10946
# z is pi times a frequency in cycles per beam width. That share of the waves lies below each z.
_SHARES, _Z = (0, 0.02, 0.08, 0.2, 0.75, 0.95, 1), (1e-9, 1e-3, 0.05, 0.4, 6, 25, 100)
_SPECTRUM = STRUCTURE_CONSTANT * math.gamma(11 / 6) ** 2 / (4 * math.pi ** (11 / 3))  # the 0.023 of 0.023 f^(-11/3)


class Waves(NamedTuple):
    z: Tensor
    angle: Tensor  # from the x axis, 0 to pi
    depth: Tensor  # the share u of the path from the camera; the beam there is 1 - u apertures wide
    variance: Tensor  # rad^2 at D/r0 = 1

    @property
    def frequency(self) -> Tensor:
        """Cycles per aperture within the layer: (2, WAVES), x then y. Across the scene it is `depth` times that."""
        return self.z / math.pi / (1 - self.depth) * torch.stack([self.angle.cos(), self.angle.sin()])


@functools.cache
def plane_waves() -> Waves:
    """A low-discrepancy quadrature of the spectrum and the path."""
    index = np.arange(WAVES) + 0.5
    log_z = np.interp(index / WAVES, _SHARES, np.log(_Z))
    angle, depth = math.pi * (index * (math.sqrt(5) - 1) / 2 % 1), index * math.sqrt(2) % 1
    in_plane = _SPECTRUM * (np.exp(log_z) / math.pi) ** (-5 / 3) * np.gradient(log_z) * 2 * math.pi
    return Waves(*map(torch.from_numpy, (np.exp(log_z), angle, depth, in_plane * 8 / 3 * (1 - depth) ** (5 / 3))))


@functools.cache
def _radial_gain(n: int) -> Tensor:
    """Noll's transform of a mode of order n, less its factor around the circle and, for odd n, a factor of i."""
    waves = plane_waves()
    bessel = torch.from_numpy(jv(n + 1, waves.z.numpy()))
    return (-1) ** (n // 2) * 2 * math.sqrt(n + 1) * bessel / waves.z * (waves.variance / 2).sqrt()


@functools.lru_cache(8)
def mode_gains(modes: tuple[int, ...], device: torch.device) -> Tensor:
    """What unit noise in each wave, and then in its opposite, adds to each mode at D/r0 = 1: (2 WAVES, modes)."""
    angle = plane_waves().angle[:, None] + torch.tensor([0, math.pi], dtype=torch.float64)
    gains = [(_radial_gain(n)[:, None] * azimuthal(m, angle)).float().flatten() for n, m in map(orders, modes)]
    return torch.stack(gains, 1).to(device)


def white_waves(generator: torch.Generator) -> Tensor:
    """The unit noise of one frame: (WAVES, 2), for each wave and its opposite."""
    return torch.randn(WAVES, 2, generator=generator)


class Weather:
    """The waves' noise, frame after frame.

    `wind` is in apertures a frame, along x and y. `boiling` is the correlation that is lost each frame.
    """

    def __init__(self, wind: tuple[float, float], boiling: float, generator: torch.Generator) -> None:
        self._generator, self._kept, self._last = generator, 1 - boiling, torch.empty(0)
        if self._kept:
            self._cycles = torch.tensor(wind, dtype=torch.float64) @ plane_waves().frequency

    def next(self, count: int, interval: float = 1) -> Tensor:
        """(count, WAVES, 2), each that many frames after the last."""
        noise = torch.stack([white_waves(self._generator) for _ in range(count)])
        if self._kept:
            kept = self._kept**interval
            turn = kept * torch.exp(-2j * math.pi * interval * self._cycles)
            for frame in torch.view_as_complex(noise):
                # In double precision, so that a million turns change no amplitude.
                fresh = frame.to(torch.complex128)
                old = len(self._last) > 0
                self._last = turn * self._last + math.sqrt(1 - kept**2) * fresh if old else fresh
                frame.copy_(self._last)
        return noise
