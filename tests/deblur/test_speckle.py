import pytest
import torch

from turbulence.deblur.speckle import SPECKLE_FREQUENCIES, speckle
from turbulence.signal.filters import slopes, smooth

AMPLITUDE, PHASE_OVER_AMPLITUDE = 1, 2
MIDDLE = slice(3, 9)


@pytest.fixture
def texture():
    return smooth(torch.randn(96, 96, generator=torch.Generator().manual_seed(0)), 0.6) * 10


def test_a_change_of_contrast_is_all_amplitude(texture):
    curves = speckle(texture, torch.stack([0.1 * texture, -0.1 * texture])).exp()
    assert curves[AMPLITUDE, MIDDLE] == pytest.approx(0.1**2, rel=0.01)
    assert curves[PHASE_OVER_AMPLITUDE, MIDDLE].max() < 1e-3


def test_a_shift_is_mostly_phase(texture):
    assert speckle(texture, 0.1 * slopes(texture[None, None])[0])[PHASE_OVER_AMPLITUDE, MIDDLE].exp().min() > 10


def test_a_blank_picture_smaller_than_a_patch_gives_finite_curves():
    curves = speckle(torch.zeros(16, 20), torch.zeros(2, 16, 20))
    assert curves.shape == (8, len(SPECKLE_FREQUENCIES))
    assert curves.isfinite().all()
