import contextlib
import copy
import pickle

import pytest
import torch
from torch.utils.data import DataLoader

from turbulence import InputError, RandomTurbulence


def images(*shape, dtype=torch.float32):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0), dtype=dtype)


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


@pytest.mark.parametrize(
    ("shape", "video"), [((3, 9, 11), False), ((2, 5, 9, 11), False), ((3, 1, 9, 11), True), ((2, 3, 1, 9, 11), True)]
)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.float32, torch.float64])
def test_shape_and_type_are_kept(shape, video, dtype):
    flat = torch.full(shape, 100, dtype=dtype)
    torch.testing.assert_close(RandomTurbulence(video=video)(flat, seeded()), flat, atol=1e-3, rtol=0)


def test_each_sample_draws_its_own_settings_from_the_ranges():
    draw = RandomTurbulence((1, 3), sampling=(1, 2), footprint=30, blur=False).draw(images(40, 1, 4, 4), seeded())
    strengths = torch.tensor([sample.settings.optics.d_over_r0 for sample in draw.samples])
    assert 1 <= strengths.min() < 1.3 < 2.7 < strengths.max() <= 3
    assert len({sample.settings.optics.sampling for sample in draw.samples}) == 40
    assert {sample.settings.optics.footprint for sample in draw.samples} == {30}


def test_a_clip_shares_its_air():
    tilt = RandomTurbulence(2, video=True, wind=(0.01, 0.02)).draw(images(2, 2, 1, 8, 8), seeded()).tilt
    assert 0 < (tilt[:, 0] - tilt[:, 1]).abs().max() < 0.2 < (tilt[0] - tilt[1]).abs().max()


def test_it_follows_the_global_seed_or_a_generator():
    augment, batch = RandomTurbulence(noise=0.01), images(2, 1, 8, 8)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(3)
        first, second = augment(batch), augment(batch)
        torch.manual_seed(3)
        assert torch.equal(augment(batch, seeded(3)), first)
        assert torch.equal(RandomTurbulence(noise=0.01, generator=seeded(3))(batch), first)
        assert torch.equal(augment(batch), first)  # The generators left the global one alone.
    assert not torch.equal(first, second)


def test_a_copy_goes_on_as_the_original_does():
    augment, picture = RandomTurbulence(generator=seeded()), images(1, 8, 8)
    augment(picture)
    copies = [copy.deepcopy(augment), pickle.loads(pickle.dumps(augment))]
    expected = augment(picture)
    assert all(torch.equal(each(picture), expected) for each in copies)


@pytest.mark.parametrize(("start", "own"), [("fork", False), ("fork", True), ("spawn", False), ("spawn", True)])
def test_workers_and_epochs_differ(start, own):
    augment = RandomTurbulence(2, generator=seeded() if own else None)
    options = {"batch_size": None, "num_workers": 2, "multiprocessing_context": start, "generator": seeded()}
    loader = DataLoader([images(1, 8, 8)] * 4, collate_fn=augment, **options)
    made = [frame for _ in range(2 if start == "fork" else 1) for frame in loader]
    assert len({frame.sum().item() for frame in made}) == len(made)


def test_a_seed_holds_in_any_worker_and_epoch():
    augment, picture = RandomTurbulence(noise=0.01), images(1, 8, 8)

    def sample(index):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(index)
            return torch.stack([augment(picture), augment(picture, seed=index + 10), augment(picture, seed=index + 10)])

    expected = torch.stack([sample(index) for index in range(3)])
    loader = DataLoader(range(3), batch_size=None, num_workers=2, collate_fn=sample, multiprocessing_context="fork")
    for _ in range(2):
        torch.testing.assert_close(torch.stack(list(loader)), expected)
    assert torch.equal(expected[:, 1], expected[:, 2])
    assert len(expected.sum((2, 3, 4)).unique()) == 6


def test_a_draw_replays_on_pictures_and_masks():
    picture = images(2, 3, 24, 32)
    draw = RandomTurbulence(3, noise=0.01).draw(picture, seeded())
    assert torch.equal(draw(picture), draw(picture))
    assert (draw(picture) - draw.linear(picture)).std() == pytest.approx(0.01, rel=0.05)
    columns = (2**40 + torch.arange(32)).expand(2, 24, 32)
    expected = (torch.arange(32) + draw.tilt[:, 0]).round().long()
    inside = (expected >= 0) & (expected < 32)
    assert torch.equal(draw.mask(columns)[inside] - 2**40, expected[inside])
    assert torch.equal(draw.mask(columns[:, None] % 2 == 0)[:, 0][inside], expected[inside] % 2 == 0)


@pytest.mark.parametrize("options", [{}, {"scatter": False}, {"blur": False}])
def test_a_draw_is_a_linear_operator_with_an_adjoint(options):
    x, y = images(2, 2, 1, 15, 21, dtype=torch.float64)
    draw = RandomTurbulence(**options).draw(x, seeded())
    torch.testing.assert_close(draw.linear(2 * x - y), 2 * draw.linear(x) - draw.linear(y))
    with torch.inference_mode():
        torch.testing.assert_close((draw.linear(x) * y).sum(), (x * draw.adjoint(y)).sum())
    (gradient,) = torch.autograd.grad(draw.adjoint(y.requires_grad_()), y, x)
    torch.testing.assert_close(gradient, draw.linear(x))


def test_strength_scales_each_pixels_air():
    augment, batch, strength = RandomTurbulence(), images(2, 1, 8, 8), images(2, 8, 8)
    full, scaled = augment.draw(batch, seeded()), augment.draw(batch, seeded(), strength)
    torch.testing.assert_close(scaled.tilt, full.tilt * strength[:, None] ** (5 / 6))
    assert torch.equal(augment(batch, seeded(), strength), scaled(batch))


@pytest.mark.parametrize("psf", ["p2s", "exact"])
def test_everything_stays_on_the_pictures_device(psf, monkeypatch):
    """The meta device stands in for a GPU: its tensors don't mix with the CPU's. It has no autocast."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
    clip = torch.empty(2, 3, 9, 11, device="meta")
    draw = RandomTurbulence(video=True, wind=0.1, psf=psf).draw(clip, seeded(), images(9, 11))
    assert all(each.is_meta for each in (draw(clip), draw.mask(clip), draw.adjoint(clip), draw.tilt))


def test_the_default_device_changes_nothing():
    augment, picture = RandomTurbulence(noise=0.01), images(1, 8, 8)
    expected = augment.draw(picture, seed=1)
    with torch.device("meta"):
        draw = augment.draw(picture, seed=1)
        found = draw(picture), draw.mask(picture)
    torch.testing.assert_close(found, (expected(picture), expected.mask(picture)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"d_over_r0": (1, 9)}, "D/r0 must be from 0 to 8, got 9"),
        ({"sampling": (0, 2)}, "sampling must be from 0.25 to 8, got 0"),
        ({"noise": (0.2, 0.1)}, r"noise must be a number or a range \(low, high\)"),
        ({"wind": 0.1}, "wind would go unused: give video=True"),
        ({"wind": (-1, 1), "video": True}, "wind must be from 0 to 1000"),
        ({"wind": (0, 1), "boiling": 1, "video": True}, "wind contradicts a boiling of 1"),
    ],
)
def test_an_impossible_range_is_refused_at_once(options, message):
    with pytest.raises(InputError, match=message):
        RandomTurbulence(**options)


def test_the_wrong_tensor_is_refused():
    draw = RandomTurbulence().draw(images(2, 3, 8, 8), seeded())
    with pytest.raises(InputError, match=r"tensors of \(2, C, 8, 8\), got \(2, 3, 8, 9\)"):
        draw(images(2, 3, 8, 9))
    with pytest.raises(InputError, match="labels go through the draw's mask"):
        draw(torch.zeros(2, 1, 8, 8, dtype=torch.long))
    with pytest.raises(InputError, match="with video=True"):
        RandomTurbulence()(images(2, 2, 3, 8, 8))
    for method in draw, draw.linear, draw.adjoint, draw.mask:
        with pytest.raises(InputError, match="got ndarray"):
            method(images(2, 3, 8, 8).numpy())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strength": images(8, 8).numpy()}, r"strength must be a tensor of \(8, 8\) or \(1, 8, 8\), got ndarray"),
        ({"strength": 2 * images(8, 8)}, "strength must be from 0 to 1"),
        ({"generator": 0}, "must be a torch.Generator, got 0"),
        ({"generator": seeded(), "seed": 1}, "generator and seed contradict"),
        ({"seed": -1}, "seed must be a whole number from 0"),
    ],
)
def test_an_impossible_draw_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        RandomTurbulence().draw(images(1, 8, 8), **options)
