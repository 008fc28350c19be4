import math

import pytest
import torch

from turbulence.optics.correlation import layer_correlation, path_correlation, path_spectrum


@pytest.mark.parametrize(
    ("correlation", "isotropic", "anisotropic"), [(layer_correlation, 0.6691, 0.1109), (path_correlation, 0.860, 0.046)]
)
def test_tilt_one_footprint_apart(correlation, isotropic, anisotropic):
    assert correlation(2, 1.0) == pytest.approx(isotropic - anisotropic, abs=1e-3)
    assert correlation(3, 1.0) == pytest.approx(isotropic + anisotropic, abs=1e-3)
    assert correlation(2, 1.0, math.pi / 2) == pytest.approx(isotropic + anisotropic, abs=1e-3)


def test_the_spectrum_is_the_correlations_transform():
    frequency = torch.arange(-6, 6, 0.02, dtype=torch.float64) + 0.01
    power = path_spectrum([2], frequency[:, None], frequency)[0] * 0.02**2
    lost = (power * (1 - torch.cos(2 * math.pi * frequency))).sum()
    assert lost == pytest.approx(1 - path_correlation(2, 1.0), rel=0.02)
