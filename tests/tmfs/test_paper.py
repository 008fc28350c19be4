import pytest
import torch

from turbulence.evaluation import align, psnr
from turbulence.fusion.stacking import stack_frames
from turbulence.motion.registration import RegistrationSettings
from turbulence.optics.zernike import BLUR_MODES, noll_covariance, noll_factor
from turbulence.signal.filters import smooth
from turbulence.tmfs import paper
from turbulence.tmfs.losses import canny_edges, gradient_loss, lucky_loss, steepness
from turbulence.tmfs.paper import PaperSettings, fit_as_published
from turbulence.tmfs.shared_fields import BlurFields, SharedCorrelation, TiltFields


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def test_curves_fall_whatever_the_parameters():
    shared = SharedCorrelation(3, (40, 40), 4, variance=1, length=8)
    shared.log_drops.data.normal_()
    assert (shared.curves().diff() < 0).all()
    assert (shared.curves() > 0).all()


def test_tilts_follow_c1_along_their_axis_and_c2_across_it():
    shared = SharedCorrelation(1, (33, 33), 2, variance=4, length=3)
    shared.log_drops.data[:, 1] = SharedCorrelation(1, (33, 33), 2, variance=4, length=4).log_drops[:, 1]
    fields = TiltFields(shared, 600, (33, 33), threshold=0)
    fields.noise.data.normal_()
    tilt, (c1, c2) = fields().detach(), shared.curves()[0, :, 3].tolist()  # 6 pixels apart
    along_x, along_y = ((t[..., 6:] * t[..., :-6]).mean((0, 2, 3)).tolist() for t in (tilt, tilt.mT))
    assert c2 - c1 > 0.5
    assert along_x == pytest.approx([c1, c2], abs=0.15)
    assert along_y == pytest.approx([c2, c1], abs=0.15)


def test_the_mask_drops_weak_frequencies_only():
    shared = SharedCorrelation(1, (64, 64), 4, variance=1, length=12)
    whole, masked = (shared.amplitudes(shared.curves(), threshold) for threshold in (0, 0.05))
    assert 0 < (masked > 0).float().mean() < 0.3
    torch.testing.assert_close(masked, whole * (whole > 0.05 * whole.max()))


def test_blur_modes_have_nolls_covariance():
    shared = SharedCorrelation(len(BLUR_MODES), (64, 64), 16, variance=1, length=6)
    coefficients = BlurFields(shared, 800, (64, 64), 0, 16, noll_factor(BLUR_MODES))().detach()
    found = coefficients.transpose(0, 1).flatten(1).cov()
    torch.testing.assert_close(found, noll_covariance(BLUR_MODES).float(), atol=1e-3, rtol=0)


def test_only_places_with_no_lucky_frame_are_charged():
    strehl = torch.tensor([[[0.9, 0.3]], [[0.1, 0.6]]])
    assert lucky_loss(strehl, 0.8) == pytest.approx(0.4 / 2)


def test_only_a_softer_prediction_is_charged(scene):
    frames = smooth(scene[None], 1)
    observed = steepness(frames), canny_edges(frames, (40, 100))
    assert gradient_loss(2 * frames, *observed) == 0
    assert gradient_loss(frames / 2, *observed) == pytest.approx(observed[0][observed[1]].mean().item() / 2, rel=1e-4)


def test_the_published_method_beats_the_stack(turbulent, scene):
    window = (..., slice(24, 88), slice(32, 96))
    frames = turbulent[window]
    image = fit_as_published(frames, PaperSettings(steps=80, warm_up_steps=300), 0, lambda share: None)
    stack, truth = stack_frames(frames, RegistrationSettings())[0].image, scene[window]
    assert psnr(image, truth) > psnr(stack, truth) + 0.3
    assert psnr(align(image, truth), truth) > psnr(align(stack, truth), truth) + 2


def test_the_gradient_loss_leaves_the_blur_alone(turbulent, monkeypatch):
    models = []
    monkeypatch.setattr(paper, "_unknowns", lambda *given, make=paper._unknowns: models.extend(make(*given)) or models)
    monkeypatch.setattr(paper, "reconstruction_loss", lambda *_: 0)
    settings = PaperSettings(steps=1, warm_up_steps=20, lucky_weight=0)
    fit_as_published(turbulent[:3, :, 32:64, 32:64], settings, 0, lambda share: None)
    _, tilts, blurs = models
    assert tilts.noise.grad.any()
    assert not blurs.noise.grad.any()


def test_a_seed_repeats_the_fit(turbulent):
    settings, frames = PaperSettings(steps=3, warm_up_steps=3), turbulent[:3, :, :20, :17]
    first, again, other = (fit_as_published(frames, settings, seed, lambda share: None) for seed in (1, 1, 2))
    torch.testing.assert_close(first, again)
    assert not torch.allclose(first, other, atol=1e-3)
