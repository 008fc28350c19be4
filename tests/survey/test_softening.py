import pytest
import torch

from turbulence.fitting.filters import smooth
from turbulence.fitting.spectra import RINGS, Canvas, power_curve
from turbulence.survey.softening import at_least, shortfall

NO_BLUR = torch.ones(RINGS)


def shortfall_of(frames, stack):
    return shortfall(stack, frames - stack)


def test_noise_is_not_sharpness(scene):
    frames = scene + 0.03 * torch.randn(16, *scene.shape, generator=torch.Generator().manual_seed(0))
    assert shortfall_of(frames, frames.mean(0)) == pytest.approx(1, abs=0.01)


def test_undoing_the_added_blur_passes_the_sharpest_frame(scene):
    frames = torch.stack([smooth(scene, sigma) for sigma in (0.8, 1, 1, 1, 1)])
    stack, canvas = frames.mean(0), Canvas(scene.shape[-2:], scene.device)
    assert shortfall_of(frames, stack) > 1.04
    mtf = at_least(NO_BLUR, power_curve(stack[None])[0], shortfall_of(frames, stack))
    assert shortfall_of(frames, canvas.crop(canvas.filter(canvas.extend(stack), 1 / canvas.gain(mtf)))) == 1


def test_an_estimate_that_is_enough_stands(scene):
    mtf = torch.linspace(1, 0, RINGS) ** 2
    assert torch.equal(at_least(mtf, power_curve(scene[None])[0], 1.1), mtf)
