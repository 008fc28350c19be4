import pytest
import torch

from turbulence.deblur.deconvolution import deconvolve
from turbulence.evaluation import psnr
from turbulence.optics.psf import short_exposure_mtf
from turbulence.signal.spectra import Canvas, ring_frequencies

MTF = short_exposure_mtf(2 * ring_frequencies(), 2)
INNER = (..., slice(16, 111), slice(16, 110))
CONTRAST = torch.tensor(0.05)


@pytest.fixture
def blurred(scene):
    """Cut from a larger picture, so that light from beyond its borders is in it."""
    canvas = Canvas(scene.shape[-2:], scene.device)
    clean = canvas.filter(canvas.extend(scene), canvas.gain(MTF))[INNER]
    return clean + 0.002 * torch.randn(clean.shape, generator=torch.Generator().manual_seed(0))


def test_it_sharpens_up_to_the_borders(blurred, scene):
    sharp, truth = deconvolve(blurred, torch.full_like(blurred, 0.002**2), MTF, CONTRAST), scene[INNER]
    assert psnr(sharp, truth) > psnr(blurred, truth) + 7
    for border in (..., slice(3)), (..., slice(-3, None)), (slice(None), slice(3)), (slice(None), slice(-3, None)):
        assert psnr(sharp[border], truth[border]) > psnr(blurred[border], truth[border]) + 2


def test_noisy_places_are_trusted_less(blurred, scene):
    variance = torch.full_like(blurred, 0.002**2)
    blurred[..., 40:60] += 0.02 * torch.randn(1, 95, 20, generator=torch.Generator().manual_seed(1))
    unaware = deconvolve(blurred, variance, MTF, CONTRAST)
    variance[..., 40:60] = 0.02**2
    assert psnr(deconvolve(blurred, variance, MTF, CONTRAST), scene[INNER]) > psnr(unaware, scene[INNER]) + 2
