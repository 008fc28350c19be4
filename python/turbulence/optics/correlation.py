"""How a Zernike coefficient varies across the scene. Distances are in footprints."""

import cmath
import functools
import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import jv, roots_jacobi
from torch import Tensor

from turbulence.optics.zernike import azimuthal, orders

Floats = NDArray[np.float64]

# z is pi times a frequency in cycles per aperture. Tilt's power falls off only as z^(1/3) towards zero.
_LOG_Z = np.linspace(math.log(1e-12), math.log(200), 8000)


@functools.cache
def _power(n: int) -> Floats:
    """The share of an order-n mode's variance at each z of the grid: z^(-14/3) J(n+1)(z)^2 dz."""
    z = np.exp(_LOG_Z)
    power = z ** (-11 / 3) * jv(n + 1, z) ** 2
    return power / power.sum()


def _uniform_air(layers: int) -> tuple[Floats, Floats]:
    """Each layer's beam separation per scene separation, u / (1 - u), and its weight, (1 - u)^(5/3)."""
    roots, weights = roots_jacobi(layers, 5 / 3, 0)
    return (1 + roots) / (1 - roots), weights / weights.sum()


def layer_correlation(mode: int, distance: float, angle: float = 0.0) -> float:
    """A mode's correlation between two scene points, for one layer at mid-path.

    It is (I0(s) +- (-1)^m cos(2 m psi) I2m(s)) / I0(0), plus for cosine modes, where psi is the `angle` from the
    x axis and Ik(s) is the integral of z^(-14/3) Jk(2 s z) J(n+1)(z)^2.

    >>> round(layer_correlation(2, 1.0), 3)
    0.558
    """
    n, m = orders(mode)
    argument = 2 * distance * np.exp(_LOG_Z)
    sign = np.sign(m) * (-1) ** abs(m) * math.cos(2 * m * angle)
    return float(_power(n) @ (jv(0, argument) + sign * jv(2 * abs(m), argument)))


def path_correlation(mode: int, distance: float, angle: float = 0.0, blown: tuple[float, float] = (0, 0)) -> float:
    """The same for turbulence that is uniform from the camera to the scene.

    `blown` is how far wind moves the air, in apertures along x and y, before the second point is looked at.
    """
    stretches, weights = _uniform_air(24)
    gaps = cmath.rect(distance, angle) * stretches - complex(*blown) * (1 + stretches)  # in beam widths
    return float(weights @ [layer_correlation(mode, *cmath.polar(gap)) for gap in gaps])


@functools.cache
def _path_power(n: int) -> Floats:
    """Variance per unit of log z in uniform air, where each layer's spectrum is stretched by its own factor."""
    layers = zip(*_uniform_air(200), strict=True)
    power = sum(weight * np.interp(_LOG_Z - math.log(stretch), _LOG_Z, _power(n)) for stretch, weight in layers)
    return np.asarray(power) / (_LOG_Z[1] - _LOG_Z[0])


def path_spectrum(modes: Sequence[int], fy: Tensor, fx: Tensor) -> Tensor:
    """Power density of each mode's unit-variance field in uniform air: (modes, *broadcast shape).

    Frequencies are in cycles per footprint. The density at zero, which is infinite for tilt, is given as 0.
    """
    radius, angle = torch.hypot(fy, fx), torch.atan2(fy, fx)
    log_z = torch.log(math.pi * radius).numpy()
    spectra = []
    for n, m in map(orders, modes):
        per_ring = torch.from_numpy(np.interp(log_z, _LOG_Z, _path_power(n)))
        spectra.append(torch.where(radius > 0, per_ring * azimuthal(m, angle) ** 2 / (2 * math.pi * radius**2), 0))
    return torch.stack(spectra)
