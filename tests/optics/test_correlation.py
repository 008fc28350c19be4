import math

import pytest
import torch

from turbulence.optics.correlation import layer_correlation, path_correlation
from turbulence.optics.fields import ZernikeFields
from turbulence.optics.parameters import Optics
from turbulence.optics.zernike import noll_covariance


@pytest.mark.parametrize(
    ("correlation", "isotropic", "anisotropic"), [(layer_correlation, 0.6691, 0.1109), (path_correlation, 0.860, 0.046)]
)
def test_tilt_one_footprint_apart(correlation, isotropic, anisotropic):
    assert correlation(2, 1.0) == pytest.approx(isotropic - anisotropic, abs=1e-3)
    assert correlation(3, 1.0) == pytest.approx(isotropic + anisotropic, abs=1e-3)
    assert correlation(2, 1.0, math.pi / 2) == pytest.approx(isotropic + anisotropic, abs=1e-3)


def exact_covariance(mode, optics, size):
    """The covariance of a field with its first pixel, from its response to each noise element in turn."""
    fields = ZernikeFields(optics, [mode], size, torch.device("cpu"))
    shape = fields.noise(1, torch.Generator()).shape[1:]
    responses = fields.at_nodes(torch.eye(shape.numel()).view(-1, *shape), 1)[:, 0].double()
    return (responses * responses[:, :1, :1]).sum(0)


@pytest.mark.parametrize("mode", [2, 3, 4, 6, 7, 14])
def test_fields_follow_the_analytic_correlation(mode):
    covariance = exact_covariance(mode, Optics(2, footprint=16), (17, 17))
    assert covariance[0, 0] == pytest.approx(noll_covariance([mode]).item() * 2 ** (5 / 3), rel=0.01)
    for y, x in (0, 4), (4, 0), (0, 16), (16, 0), (8, 8):
        expected = path_correlation(mode, math.hypot(x, y) / 16, math.atan2(y, x))
        assert covariance[y, x] / covariance[0, 0] == pytest.approx(expected, abs=0.015)


def test_neighbouring_tilts_differ_as_little_as_theory_says():
    covariance = exact_covariance(2, Optics(2, footprint=50), (2, 2))
    assert 1 - covariance[0, 1] / covariance[0, 0] == pytest.approx(1 - path_correlation(2, 1 / 50), rel=0.1)
