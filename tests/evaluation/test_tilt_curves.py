import math

import numpy as np
import pytest

from turbulence.evaluation.tilt_curves import fit_theory, theory
from turbulence.motion.tilt_statistics import TiltCorrelation
from turbulence.optics.correlation import path_correlation


def test_theory_is_that_of_the_optics():
    distances = np.array([0, 0.7, 6])
    expected = [[path_correlation(2, distance, angle) for distance in distances] for angle in (0, math.pi / 2)]
    np.testing.assert_allclose(theory(distances), expected, atol=0.005)


@pytest.mark.parametrize("shake", [0, 3])
def test_the_fit_finds_the_footprint_whatever_the_shake(shake):
    distances = np.arange(0, 129, 8.0)
    curves = (theory(distances / 40) + shake) / (1 + shake)
    fit = fit_theory(TiltCorrelation(distances.tolist(), *curves.tolist()))
    assert fit.footprint == pytest.approx(40, rel=0.03)
    np.testing.assert_allclose(fit.curves, curves, atol=0.005)
