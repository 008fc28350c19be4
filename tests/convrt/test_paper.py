from dataclasses import replace

import pytest
import torch

from turbulence import InputError
from turbulence.convrt.fields import FieldShape, VideoField
from turbulence.convrt.paper import FieldSettings, descend, fit_as_published
from turbulence.priors import Priors, PriorSettings, load_priors


def fit(frames, steps, priors=None, seed=0, motion=None, **settings):
    return fit_as_published(frames, FieldSettings(steps, **settings), priors or Priors(), seed, lambda _: None, motion)


def error(a, b):
    return (a - b).square().mean()


@pytest.fixture
def colours(photo):
    return torch.from_numpy(photo[16:48, 40:80]).permute(2, 0, 1) / 255


@pytest.fixture
def flickering(colours):
    noise = torch.randn(6, *colours.shape, generator=torch.Generator().manual_seed(0))
    return (colours + 0.05 * noise).clamp(0, 1)


def test_the_defaults_are_the_papers():
    settings = FieldSettings()
    assert (settings.steps, settings.rate) == (6000, 2e-3)
    assert settings.priors == PriorSettings(True, True, True, True)
    with pytest.raises(InputError, match="steps"):
        FieldSettings(0)


def test_shimmer_goes(scene, turbulent):
    truth, frames = scene[:, 32:80, 32:80], turbulent[..., 32:80, 32:80]
    result = fit(frames, 200)
    assert error(result, truth) < 0.8 * error(frames, truth)
    assert error(result[1:], result[:-1]) < error(frames[1:], frames[:-1]) / 8


@pytest.mark.parametrize("gain", [1, 1 / 64])
def test_a_slow_drift_and_a_change_of_colour_stay_however_dim(photo, gain):
    picture = torch.from_numpy(photo).permute(2, 0, 1) / 255 * gain
    tints = torch.tensor([1.0, 1, 1]).lerp(torch.tensor([1, 0.8, 0.6]), torch.linspace(0, 1, 4)[:, None])
    frames = torch.stack([picture[:, 16:48, 40 + t : 72 + t] for t in range(4)]) * tints[..., None, None]
    result = fit(frames, 200)
    assert error(result, frames) < error(frames.mean(0), frames) / 8
    torch.testing.assert_close(result.mean((2, 3)), frames.mean((2, 3)), atol=0.01 * gain, rtol=0)


def test_given_motion_holds_a_fast_pan_out_of_the_first_frame(scene):
    places = [(10, 70), (22, 50), (15, 30), (40, 10)]
    frames = torch.stack([scene[:, y : y + 24, x : x + 32] for y, x in places])
    motion = (torch.tensor(places).flip(1) - 40.0)[..., None, None].expand(-1, -1, 24, 32)
    assert error(fit(frames, 20, motion=motion), frames) < 1e-5 < 1e-3 < error(fit(frames, 20), frames)


@pytest.mark.parametrize("shape", [(1, 1, 16, 16), (2, 3, 17, 45), (14, 1, 33, 16)])
@pytest.mark.parametrize("level", [0.0, 0.4, 1.0])
def test_a_flat_clip_of_any_shape_stays_flat(shape, level):
    frames = torch.full(shape, level)
    torch.testing.assert_close(fit(frames, 5), frames, atol=1e-4, rtol=0)


def test_the_seed_alone_decides(flickering):
    state, shares = torch.get_rng_state(), []
    first = fit_as_published(flickering, FieldSettings(8), Priors(), 3, shares.append)
    assert torch.get_rng_state().equal(state)
    assert sum(shares) == pytest.approx(1)
    torch.rand(1)
    assert fit(flickering, 8, seed=3).equal(first)
    assert not fit(flickering, 8, seed=4).equal(first)


def test_only_what_is_near_may_move(scene):
    frames = torch.stack([scene[:, 16:48, 32 + t : 96 + t] for t in range(3)])
    near = (torch.arange(64) < 32).float().expand(1, 1, 32, 64)
    field, settings = VideoField(frames, FieldShape(), 0), FieldSettings(150, temporal_weight=1)
    list(descend(field, frames, settings, Priors(depth=lambda frame: near), 0))
    shift = field(torch.tensor([0, 2]))[1].abs()
    assert shift[..., :16].mean() > 5 * shift[..., 48:].mean()


def test_the_text_loss_pulls_towards_the_positive_prompt(flickering):
    def red_against_blue(pictures):
        return pictures.mean((2, 3))[:, None, ::2]

    change = (fit(flickering, 40, Priors(clip=red_against_blue), text_weight=1) - flickering).mean((0, 2, 3))
    assert change[0] > 0.005 > -0.005 > change[2]


def test_the_fit_sees_through_the_enhancer(flickering, colours):
    result = fit(flickering, 200, Priors(enhancer=lambda pictures: 0.9 * pictures), crop=24)
    torch.testing.assert_close(result.mean((0, 2, 3)), colours.mean((1, 2)), atol=0.01, rtol=0)


@pytest.mark.priors
@pytest.mark.parametrize("channels", [1, 3])
def test_each_prior_counts_and_can_be_used_again(prior_weights, flickering, channels):
    frames = flickering[:2, :channels, :16, :21]
    priors = load_priors(PriorSettings(weights=prior_weights), torch.device("cpu"))
    priors = replace(priors, enhancer=lambda x, random=priors.enhancer: x + 0.1 * random(x))  # alone, it is near flat
    result = fit(frames, 3, priors)
    assert result.shape == frames.shape
    for name in ("lpips", "clip", "depth", "enhancer"):
        assert not fit(frames, 3, replace(priors, **{name: None})).equal(result)
    assert fit(frames, 3, priors).equal(result)
