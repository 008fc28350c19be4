"""Zernike modes in Noll's order, and their covariance under Kolmogorov turbulence (Noll 1976)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

TILT_MODES = range(2, 4)
BLUR_MODES = range(4, 23)
STRUCTURE_CONSTANT = 2 * (24 / 5 * math.gamma(6 / 5)) ** (5 / 6)  # the 6.88 of D(r) = 6.88 (r / r0)^(5/3)


def orders(mode: int) -> tuple[int, int]:
    """Radial order n and azimuthal order m of a Noll index; m is negative for a sine mode.

    >>> [orders(mode) for mode in (2, 3, 4, 7, 22)]
    [(1, 1), (1, -1), (2, 0), (3, -1), (6, 0)]
    """
    n = (math.isqrt(8 * mode - 7) - 1) // 2
    place = mode - n * (n + 1) // 2  # from 1, within the radial order
    m = place - (place + n) % 2
    return n, -m if mode % 2 else m


def azimuthal(m: int, angle: Tensor) -> Tensor:
    """A mode's factor around the circle, with a mean square of 1."""
    if m == 0:
        return torch.ones_like(angle)
    return math.sqrt(2) * (torch.cos(m * angle) if m > 0 else torch.sin(-m * angle))


def zernike(modes: Sequence[int], x: Tensor, y: Tensor) -> Tensor:
    """The modes at points of the unit disc, each with a mean square of 1 over it: (modes, *x.shape)."""
    radius, angle = torch.hypot(x, y), torch.atan2(y, x)
    values = []
    for n, m in map(orders, modes):
        half = (n - abs(m)) // 2
        radial = sum(
            (-1) ** k * math.comb(n - k, k) * math.comb(n - 2 * k, half - k) * radius ** (n - 2 * k)
            for k in range(half + 1)
        )
        values.append(math.sqrt(n + 1) * radial * azimuthal(m, angle))
    return torch.stack(values)


def noll_covariance(modes: Sequence[int]) -> Tensor:
    """Covariance of the modes' coefficients at D/r0 = 1, in rad^2. It scales as (D/r0)^(5/3).

    >>> noll_covariance([2, 4]).diag().numpy().round(3)
    array([0.449, 0.023])
    """
    gamma = math.gamma
    scale = STRUCTURE_CONSTANT * gamma(14 / 3) * gamma(11 / 6) ** 2 / (2 ** (8 / 3) * math.pi)

    def between(n: int, m: int, n2: int, m2: int) -> float:
        if m != m2:
            return 0.0
        sign = (-1) ** ((n + n2 - 2 * abs(m)) // 2)
        below = gamma((n - n2 + 17 / 3) / 2) * gamma((n2 - n + 17 / 3) / 2) * gamma((n + n2 + 23 / 3) / 2)
        return scale / 2 * sign * math.sqrt((n + 1) * (n2 + 1)) * gamma((n + n2 - 5 / 3) / 2) / below

    return torch.tensor([[between(*orders(a), *orders(b)) for b in modes] for a in modes], dtype=torch.float64)


def noll_factor(modes: Sequence[int]) -> Tensor:
    """The lower triangle R with R R^T = `noll_covariance`: it mixes unit noise into coefficients."""
    return torch.linalg.cholesky(noll_covariance(modes))
