"""The fields are linear in unit noise, so their gradients give their covariances exactly."""

import math

import pytest
import torch

from turbulence.optics.correlation import path_correlation
from turbulence.optics.fields import ZernikeFields
from turbulence.optics.parameters import Optics
from turbulence.optics.waves import WAVES, Weather
from turbulence.optics.zernike import noll_covariance, zernike

CPU = torch.device("cpu")


def gains(modes, optics, size, offset):
    """What each wave's noise adds to each mode, at the first pixel and at `offset` (x, y)."""
    noise = torch.zeros(len(modes), WAVES, 2, requires_grad=True)
    fields = ZernikeFields(optics, modes, size, CPU).at_nodes(noise, 1)
    return [
        torch.autograd.grad(fields[:, :, y, x].trace(), noise, retain_graph=True)[0].flatten(1).double()
        for x, y in ((0, 0), offset)
    ]


def covariance(modes, optics, size, offset):
    """Between each mode at the first pixel, by row, and each at `offset`, by column."""
    here, there = gains(modes, optics, size, offset)
    return here @ there.T


def deviations(modes):
    deviation = noll_covariance(modes).diag().sqrt()
    return deviation[:, None] * deviation


def test_one_point_has_nolls_variances_and_cross_terms():
    modes = range(2, 23)
    found = covariance(modes, Optics(2), (2, 2), (0, 0)) / 2 ** (5 / 3)
    assert ((found - noll_covariance(modes)) / deviations(modes)).abs().max() < 0.01


@pytest.mark.parametrize("offset", [(0, 4), (4, 0), (0, 16), (16, 0), (8, 8), (32, 0)])
def test_each_mode_follows_its_analytic_correlation(offset):
    modes = [2, 3, 4, 6, 7, 14]
    found = (covariance(modes, Optics(1, footprint=16), (17, 33), offset) / deviations(modes)).diag()
    expected = [path_correlation(mode, math.hypot(*offset) / 16, math.atan2(*offset[::-1])) for mode in modes]
    assert found.tolist() == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize(("wind", "offset"), [((0.05, 0), (0, 0)), ((0.2, 0), (8, 0)), ((0.1, -0.3), (4, 4))])
def test_wind_moves_the_air_as_far_as_theory_says(wind, offset):
    """With no boiling, two frames show how far each wave turns."""
    modes, noise = [2, 3, 4, 8], Weather(wind, 0, torch.Generator().manual_seed(0)).next(3)
    first, _, third = torch.view_as_complex(noise.double())
    here, there = (
        torch.view_as_complex(each.view(-1, WAVES, 2)) for each in gains(modes, Optics(1, footprint=16), (9, 9), offset)
    )
    lost = 1 - (here * third / first * there.conj()).real.sum(1) / here.abs().square().sum(1)
    place, blown = (math.hypot(*offset) / 16, math.atan2(*offset[::-1])), (2 * wind[0], 2 * wind[1])
    expected = [1 - path_correlation(mode, *place, blown) for mode in modes]
    assert lost.tolist() == pytest.approx(expected, **{"abs": 0.015} if any(offset) else {"rel": 0.03})


def test_boiling_loses_its_share_of_the_correlation_and_keeps_the_variance():
    noise = Weather((0, 0), 0.2, torch.Generator().manual_seed(0)).next(20)
    assert [(noise[lag:] * noise[: 20 - lag]).mean() for lag in (0, 1, 3)] == pytest.approx([1, 0.8, 0.512], abs=0.015)


def test_x_and_y_tilts_correlate_along_a_diagonal():
    found = covariance([2, 3], Optics(1, footprint=10 * math.sqrt(2)), (11, 11), (10, 10)) / deviations([2, 3])
    assert found[0, 1] == pytest.approx(-0.046, abs=0.002)


@pytest.mark.parametrize("footprint", [5, 50, 300])
def test_neighbouring_tilts_differ_as_little_as_theory_says(footprint):
    apart, same = (covariance([2, 3], Optics(2, footprint=footprint), (2, 2), (x, 0)).diag() for x in (1, 0))
    expected = [1 - path_correlation(mode, 1 / footprint) for mode in (2, 3)]
    assert (1 - apart / same).tolist() == pytest.approx(expected, rel=0.03)


def test_all_cross_terms_between_two_points_are_those_of_the_structure_function():
    """Sum 6.88 r^(5/3) over pairs of points in the two beams, layer by layer."""
    modes, axis = range(2, 12), (torch.arange(32.0).double() + 0.5) / 32 - 0.5
    points = torch.cartesian_prod(axis, axis)
    points = points[points.norm(dim=1) < 0.5]
    fit = torch.linalg.pinv(zernike(range(1, 23), *(2 * points.T))).T[1:11]
    apart, depths = torch.tensor([0.6, 0.3]), (torch.arange(20) + 0.5) / 20
    structure = sum(6.88 * torch.cdist((1 - u) * points, (1 - u) * points + u * apart) ** (5 / 3) for u in depths)
    expected = -fit @ (structure / len(depths) * 8 / 3) @ fit.T / 2 / deviations(modes)
    found = covariance(modes, Optics(1, footprint=10), (4, 7), (6, 3)) / deviations(modes)
    assert expected[0, 2].abs() > 0.1  # tilt with defocus, which at one point are independent
    torch.testing.assert_close(found, expected, atol=0.015, rtol=0)
