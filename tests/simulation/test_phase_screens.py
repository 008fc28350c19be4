"""The simulator against HCIPy's phase screens, Zernike modes and aperture. `pytest -s` prints the differences."""

import hcipy
import numpy as np
import pytest
import torch

from turbulence import simulate
from turbulence.optics.waves import mode_gains

SCREENS = 4000
ACROSS = 32  # samples of the pupil
PUPIL = hcipy.make_pupil_grid(ACROSS)
OPEN = np.asarray(hcipy.make_circular_aperture(1)(PUPIL))


def band(width, finest):
    """Kolmogorov's spectrum at D/r0 = 1, from 3 cycles across a screen up to where one 8 times smaller takes over."""

    def spectrum(grid):
        cycles = grid.as_("polar").r * width / (2 * np.pi)
        share = (1 if finest else np.exp(-((cycles / 24) ** 4))) - np.exp(-((cycles / 3) ** 4))
        return share * hcipy.power_spectral_density_von_karman(1, np.inf)(grid)

    return hcipy.SpectralNoiseFactoryFFT(spectrum, hcipy.make_pupil_grid(2 * ACROSS, width))


@pytest.fixture(scope="module")
def screens():
    """Sums of nested screens. One alone lacks much of the tilt, whose variance converges as the width's cube root."""
    random, total = np.random.default_rng(0), np.zeros((SCREENS // 2, PUPIL.size), complex)
    for level in range(7):
        factory = band(2.0 * 8**level, finest=level == 0)
        to_pupil = hcipy.MatrixFourierTransform(PUPIL, factory.input_grid)
        for screen in total:
            screen += to_pupil.backward(factory.make_random(random).C)
    total -= total.mean(1, keepdims=True)
    return np.concatenate([total.real, total.imag])


def fit(screens, last):
    modes = hcipy.make_zernike_basis(last, 1, PUPIL).transformation_matrix
    return screens @ np.linalg.pinv(modes).T, modes


def test_zernike_covariance(screens):
    theirs = fit(screens, 66)[0][:, 1:22]
    theirs = theirs.T @ theirs / SCREENS
    gains = mode_gains(tuple(range(2, 23)), torch.device("cpu")).numpy()
    difference = (gains.T @ gains - theirs) / np.sqrt(np.outer(theirs.diagonal(), theirs.diagonal()))
    print(f"covariance: worst {abs(difference).max():.3f}, rms {np.sqrt((difference**2).mean()):.3f}")
    assert abs(difference).max() < 4 * np.sqrt(2 / SCREENS)
    assert abs(difference.diagonal().mean()) < 0.015


def their_mtf(phase):
    """The pupil's mean autocorrelation along x and y, at steps of 1 / ACROSS of the cut-off."""
    phase = torch.from_numpy(phase).float()
    field = torch.polar(torch.from_numpy(OPEN).float(), phase).view(-1, ACROSS, ACROSS)
    power = sum(torch.fft.fft(each, 2 * ACROSS).abs().square().mean((0, 1)) for each in (field, field.mT))
    overlap = torch.fft.ifft(power).real[: ACROSS + 1]
    return overlap / overlap[0]


def our_mtf(count, **options):
    """From the mean picture of a line, at the same frequencies."""
    line = torch.zeros(1, 1, 192)
    line[..., 96] = 1
    spread = simulate(line, count=count, footprint=1e4, scatter=False, **options).mean(0).flatten()
    return torch.fft.rfft(torch.fft.ifftshift(spread)).real[::3]


@pytest.mark.parametrize(
    ("exposure", "psf", "d_over_r0", "count"),
    [
        ("short", "p2s", 1, 300),
        ("short", "p2s", 4, 600),
        ("short", "p2s", 8, 600),
        ("short", "exact", 8, 60),
        ("long", "p2s", 2, 2000),
        ("long", "p2s", 8, 2000),
    ],
)
def test_mean_transfer_function(screens, exposure, psf, d_over_r0, count):
    if exposure == "short":
        coefficients, modes = fit(screens, 3)
        screens = screens - coefficients @ modes.T
    ours = our_mtf(count, d_over_r0=d_over_r0, psf=psf, tilt=exposure == "long")
    difference = (ours - their_mtf(screens * d_over_r0 ** (5 / 6))).abs().max()
    print(f"{exposure} exposure, {psf}, D/r0 {d_over_r0}: worst {difference:.3f}")
    assert difference < 0.03
