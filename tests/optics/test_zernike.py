import math

import pytest
import torch

from turbulence.optics.zernike import BLUR_MODES, noll_covariance, noll_factor, orders, zernike


def test_modes_are_orthonormal_on_the_disc():
    axis = (torch.arange(600, dtype=torch.float64) + 0.5) / 300 - 1
    y, x = torch.meshgrid(axis, axis, indexing="ij")
    inside = torch.hypot(x, y) <= 1
    modes = zernike(range(1, 37), x[inside], y[inside])
    torch.testing.assert_close(modes @ modes.T / inside.sum(), torch.eye(36, dtype=torch.float64), atol=3e-3, rtol=0)


def test_modes_are_those_of_nolls_table():
    x, y = torch.tensor(0.3), torch.tensor(-0.5)
    r2 = x**2 + y**2
    table = {
        2: 2 * x,
        3: 2 * y,
        4: math.sqrt(3) * (2 * r2 - 1),
        5: math.sqrt(6) * 2 * x * y,
        8: math.sqrt(8) * (3 * r2 - 2) * x,
        11: math.sqrt(5) * (6 * r2**2 - 6 * r2 + 1),
    }
    torch.testing.assert_close(zernike(list(table), x, y), torch.stack(list(table.values())))


def test_every_order_has_one_index():
    assert sorted(map(orders, range(1, 67))) == [(n, m) for n in range(11) for m in range(-n, n + 1, 2)]


def test_variances_are_nolls():
    assert noll_covariance([2]).item() == pytest.approx(0.448, abs=0.0015)
    assert noll_covariance(BLUR_MODES).trace() == pytest.approx(0.114, abs=0.001)
    beyond = 0.2944 * 496 ** (-math.sqrt(3) / 2)  # Noll's asymptote
    assert noll_covariance(range(4, 497)).trace() + beyond == pytest.approx(0.134, abs=0.001)


def test_tilt_correlates_with_its_own_coma_only():
    covariance = noll_covariance([2, 7, 8])
    correlation = covariance[0] / (covariance[0, 0] * covariance.diag()).sqrt()
    assert correlation.tolist() == pytest.approx([1, 0, -0.27], abs=0.003)


def test_factor_gives_the_covariance():
    factor = noll_factor(BLUR_MODES)
    torch.testing.assert_close(factor @ factor.T, noll_covariance(BLUR_MODES))
