"""What `simulate` makes, against theory. Each tolerance is about three standard errors.

The fields' covariances are held much tighter, with no sampling, in optics/test_fields.py.
"""

import functools
import math

import numpy as np
import pytest
import torch

from turbulence import simulate
from turbulence.optics.correlation import path_correlation
from turbulence.optics.psf import diffraction_mtf
from turbulence.optics.zernike import noll_covariance


def correlation(a, b):
    return (a * b).mean() / np.sqrt((a * a).mean() * (b * b).mean())


@pytest.fixture(scope="module")
def air():
    return simulate(np.zeros((21, 21)), d_over_r0=3, sampling=2.5, footprint=10, count=1500, blur=False, truth=True)


def test_tilt_has_the_rms_of_theory(air):
    assert np.sqrt((air.tilt**2).mean()) == pytest.approx(0.426 * 2.5 * 3 ** (5 / 6), rel=0.035)


def test_tilt_is_less_alike_along_a_separation_than_across_it(air):
    for tilt in air.tilt, air.tilt.swapaxes(1, 2)[..., ::-1]:
        along, across = (correlation(tilt[:, :, 10:, axis], tilt[:, :, :-10, axis]) for axis in (0, 1))
        assert (along, across) == pytest.approx((0.860 - 0.046, 0.860 + 0.046), abs=0.02)


def test_neighbouring_tilts_differ_as_little_as_theory_says(air):
    variance = 0.426**2 * 2.5**2 * 3 ** (5 / 3)
    expected = [2 * variance * (1 - path_correlation(mode, 1 / 10)) for mode in (2, 3)]
    assert (np.diff(air.tilt, axis=2) ** 2).mean((0, 1, 2)) == pytest.approx(expected, rel=0.05)


def test_coefficients_have_nolls_covariance():
    found = simulate(np.zeros((9, 9)), d_over_r0=2, footprint=1, count=1500, scatter=False, truth=True)
    samples, expected = found.zernike.reshape(-1, 21), noll_covariance(found.modes).numpy() * 2 ** (5 / 3)
    scale = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    np.testing.assert_allclose(samples.T @ samples / len(samples) / scale, expected / scale, atol=0.07)
    assert correlation(samples[:, 0], samples[:, 6]) == pytest.approx(-0.27, abs=0.04)  # x tilt and its coma


@functools.cache
def video(wind, boiling):
    options = {"wind": wind, "boiling": boiling, "blur": False, "truth": True}
    return simulate(np.zeros((9, 9)), d_over_r0=1, sampling=1, footprint=4, count=1200, **options).tilt / 0.426


@pytest.mark.parametrize(("wind", "boiling"), [((0.4, 0), None), (None, 0.3), ((0, -1), 0.1), (None, None)])
def test_frames_follow_each_other_as_theory_says(wind, boiling):
    """By differences, since tilt's slowest part would take millions of frames to average."""
    tilt, kept = video(wind, boiling), float(wind is not None) if boiling is None else 1 - boiling
    for lag in 1, 3:
        blown = tuple(lag * speed for speed in wind or (0, 0))
        expected = [1 - kept**lag * path_correlation(mode, 0, blown=blown) for mode in (2, 3)]
        assert ((tilt[lag:] - tilt[:-lag]) ** 2).mean((0, 1, 2)) / 2 == pytest.approx(expected, rel=0.13)


@pytest.mark.parametrize(("wind", "boiling", "angle"), [((0.4, 0), None, 0), ((0, -1), 0.1, -math.pi / 2)])
def test_the_pattern_moves_downwind(wind, boiling, angle):
    tilt = video(wind, boiling)[..., 0] if wind[0] else video(wind, boiling)[..., 1].swapaxes(1, 2)[..., ::-1]
    downwind, upwind = tilt[1:, :, 4:] - tilt[:-1, :, :-4], tilt[1:, :, :-4] - tilt[:-1, :, 4:]
    for change, distance in (downwind, 1), (upwind, -1):
        expected = 1 - (1 - (boiling or 0)) * path_correlation(2 if wind[0] else 3, distance, angle, wind)
        assert (change**2).mean() / 2 == pytest.approx(expected, rel=0.13)


@pytest.mark.parametrize("psf", ["p2s", "exact"])
@pytest.mark.parametrize("sampling", [1, 2, 3.3])
def test_still_air_gives_the_diffraction_limit(psf, sampling):
    line = torch.zeros(1, 1, 257)
    line[..., 128] = 1
    spread = simulate(line, d_over_r0=0, sampling=sampling, psf=psf).flatten()
    frequency = torch.fft.rfftfreq(257)
    found, passed = torch.fft.rfft(torch.fft.ifftshift(spread)).real, frequency < 0.45  # pixels cut off the rest
    torch.testing.assert_close(found[passed], diffraction_mtf(sampling * frequency)[passed], atol=0.02, rtol=0)
