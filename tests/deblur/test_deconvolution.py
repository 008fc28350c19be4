from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from turbulence.deblur.calibration import Sample, calibrate
from turbulence.deblur.deconvolution import Detail, deconvolve
from turbulence.evaluation import psnr
from turbulence.fusion.stacking import stack_frames
from turbulence.motion.registration import RegistrationSettings
from turbulence.optics.psf import short_exposure_mtf
from turbulence.signal.gamma import from_light, to_light
from turbulence.signal.spectra import Canvas, ring_frequencies

MTF = short_exposure_mtf(2 * ring_frequencies(), 2)
INNER = (..., slice(16, 111), slice(16, 110))


@pytest.fixture
def blur(turbulent):
    """What is estimated of a sensor's own frames, with the MTF that these tests use."""
    return replace(calibrate([Sample.of(turbulent, *stack_frames(turbulent, RegistrationSettings()))]), mtf=MTF)


@pytest.fixture
def blurred(scene):
    """Cut from a larger picture, so that light from beyond its borders is in it."""
    canvas = Canvas(scene.shape[-2:], scene.device)
    clean = canvas.filter(canvas.extend(scene), canvas.gain(MTF))[INNER]
    return clean + 0.002 * torch.randn(clean.shape, generator=torch.Generator().manual_seed(0))


def test_it_sharpens_up_to_the_borders(blurred, scene, blur):
    sharp, truth = deconvolve(blurred, torch.full_like(blurred, 0.002**2), blur), scene[INNER]
    assert psnr(sharp, truth) > psnr(blurred, truth) + 7
    for border in (..., slice(3)), (..., slice(-3, None)), (slice(None), slice(3)), (slice(None), slice(-3, None)):
        assert psnr(sharp[border], truth[border]) > psnr(blurred[border], truth[border]) + 2


def test_noisy_places_are_trusted_less(blurred, scene, blur):
    variance = torch.full_like(blurred, 0.002**2)
    blurred[..., 40:60] += 0.02 * torch.randn(1, 95, 20, generator=torch.Generator().manual_seed(1))
    unaware = deconvolve(blurred, variance, blur)
    variance[..., 40:60] = 0.02**2
    assert psnr(deconvolve(blurred, variance, blur), scene[INNER]) > psnr(unaware, scene[INNER]) + 2


def test_light_that_a_gamma_encoded_is_deconvolved_as_light(blur):
    lamps = 0.1 + 0.8 * F.max_pool2d(
        (torch.rand(1, 96, 96, generator=torch.Generator().manual_seed(0)) > 0.995) * 1.0, 5, 1, 2
    )
    canvas = Canvas(lamps.shape[-2:], lamps.device)
    blurred = from_light(canvas.crop(canvas.filter(canvas.extend(to_light(lamps)), canvas.gain(MTF))))
    told = (replace(blur, cues=torch.cat([torch.tensor([encoded]), blur.cues[1:]])) for encoded in (0.0, 1.0))
    as_values, as_light = (psnr(deconvolve(blurred, torch.full_like(blurred, 1e-6), one), lamps) for one in told)
    assert as_light > as_values + 5


def test_an_empty_sky_does_not_dilute_the_detail(scene):
    target = F.pad(scene - scene.mean(), (16,) * 4) + scene.mean()
    near, far = (Detail.of(F.pad(target, (sky,) * 4, value=scene.mean().item())) for sky in (16, 300))
    torch.testing.assert_close(far.contrast, near.contrast, rtol=0.02, atol=0)
