import itertools

import numpy as np
import pytest
import torch

from turbulence import InputError, SimulationSettings, simulate, simulate_stream
from turbulence.optics.psf import exact_psf

LENS = {"aperture": 0.1, "focal_length": 1.0, "pixel_pitch": 2.5e-6, "range": 1000, "cn2": 1e-14}


def noise(*shape, dtype=np.float32):
    return (np.random.default_rng(0).random(shape) * (1 if np.dtype(dtype).kind == "f" else 255)).astype(dtype)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((9, 11), (1, 9, 11)),
        ((9, 11, 1), (1, 9, 11, 1)),
        ((9, 11, 3), (1, 9, 11, 3)),
        ((3, 9, 11), (3, 9, 11)),
        ((2, 9, 11, 3), (2, 9, 11, 3)),
        ((1, 1), (1, 1, 1)),
        ((300, 2), (1, 300, 2)),
    ],
)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float64])
def test_numpy_keeps_its_layout_and_type(shape, expected, dtype):
    frames = simulate(noise(*shape, dtype=dtype), d_over_r0=2)
    assert (frames.shape, frames.dtype) == (expected, dtype)


def test_every_layout_sees_the_same_air():
    still = noise(20, 30, 3)
    tensor, options = torch.from_numpy(still).permute(2, 0, 1), {"d_over_r0": 2, "wind": (0.1, 0), "noise": 0.01}
    expected = simulate(still, count=3, **options)
    for video in np.stack([still] * 3), [still] * 3:
        np.testing.assert_allclose(simulate(video, **options), expected, atol=1e-5)
    for frames in simulate(tensor, count=3, **options), simulate(tensor.expand(3, -1, -1, -1), **options):
        np.testing.assert_allclose(frames.permute(0, 2, 3, 1), expected, atol=1e-5)


def test_a_stream_is_lazy_and_goes_on_as_the_whole_does():
    video, options, buffer = noise(40, 8, 8), {"d_over_r0": 2, "boiling": 0.1, "noise": 0.01}, np.empty((8, 8), "f")

    def endless():
        for frame in itertools.cycle(video):
            buffer[:] = frame
            yield buffer

    whole = simulate(video, truth=True, **options)
    for index, each in enumerate(itertools.islice(simulate_stream(endless(), truth=True, **options), 40)):
        np.testing.assert_allclose(each.frames, whole.frames[index], atol=1e-5)
        np.testing.assert_allclose(each.zernike, whole.zernike[index], atol=1e-5)


def test_a_seed_repeats_and_leaves_the_global_generators_alone(photo):
    state, numpy_state = torch.get_rng_state(), np.random.get_state()[1].copy()
    first, again, other = (simulate(photo, d_over_r0=2, count=2, noise=0.01, seed=seed) for seed in (1, 1, 1 + 2**32))
    assert (first == again).all()
    assert (first != other).mean() > 0.5
    assert (first[0] != first[1]).mean() > 0.5
    assert torch.equal(state, torch.get_rng_state())
    assert (numpy_state == np.random.get_state()[1]).all()


def test_the_callers_torch_settings_change_nothing(scene):
    expected = simulate(scene, d_over_r0=2.7, sampling=1.7, noise=0.01)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode(), torch.autocast("cpu"):
            frames = simulate(scene, d_over_r0=2.7, sampling=1.7, noise=0.01)
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.equal(frames, expected)


def test_gradients_reach_the_picture():
    picture = torch.rand(1, 12, 12, requires_grad=True)
    simulate(picture, d_over_r0=2, count=2, noise=0.1).sum().backward()
    assert picture.grad.mean() == pytest.approx(2)  # A brighter picture gives frames that are brighter by as much.


@pytest.mark.parametrize("d_over_r0", [0, 8, np.linspace(0, 8, 37 * 50).reshape(37, 50)], ids=["0", "8", "map"])
@pytest.mark.parametrize("options", [{}, {"scatter": False}, {"psf": "exact"}, {"sampling": 0.25}, {"sampling": 8}])
def test_a_flat_field_stays_flat(d_over_r0, options):
    assert simulate(np.full((37, 50), 0.9), d_over_r0=d_over_r0, **options) == pytest.approx(0.9, abs=1e-4)


@pytest.mark.parametrize("d_over_r0", [0, 1e-30])
def test_a_map_of_still_air_is_still_air(scene, d_over_r0):
    frames = simulate(scene, d_over_r0=torch.full(scene.shape[1:], d_over_r0))
    torch.testing.assert_close(frames, simulate(scene, d_over_r0=0))


def test_noise_has_the_deviation_asked_for_and_leaves_the_air_alone(scene):
    added = simulate(scene, d_over_r0=2, count=2, noise=0.02) - simulate(scene, d_over_r0=2, count=2)
    assert added.std() == pytest.approx(0.02, rel=0.02)
    assert (added[0] * added[1]).mean().abs() < 0.03 * 0.02**2


def test_tilt_alone_moves_the_picture_by_the_true_tilt():
    y, x = np.mgrid[:60, :70].astype(np.float32)
    found = simulate(np.dstack([x, y, x]), d_over_r0=2, sampling=3, blur=False, truth=True)
    moved = found.frames[0, ..., :2] - np.dstack([x, y])
    np.testing.assert_allclose(moved[15:-15, 15:-15], found.tilt[0, 15:-15, 15:-15], atol=1e-3)
    at_nodes = found.tilt[0, :: found.spacing, :: found.spacing]
    np.testing.assert_allclose(at_nodes, -2 / np.pi * 3 * found.zernike[0, :8, :9, :2], atol=1e-4)
    assert not found.zernike[..., 2:].any()


@pytest.mark.parametrize(("psf", "limit"), [("exact", 0.02), ("p2s", 0.08)])
@pytest.mark.parametrize("sampling", [2, 3.3])
def test_blur_alone_gives_a_star_the_psf_of_its_true_coefficients(psf, limit, sampling):
    """P2S stands in for the modes past 22 by their mean."""
    star = torch.zeros(1, 97, 97)
    star[0, 48, 48] = 1
    options = {"d_over_r0": 2, "sampling": sampling, "footprint": 400, "tilt": False, "truth": True}
    exact, found = simulate(star, psf="exact", **options), simulate(star, psf=psf, **options)
    expected = exact_psf(exact.zernike[0, :, 3, 3], exact.modes, sampling, 97)
    assert (found.frames[0, 0] - expected).norm() < limit * expected.norm()
    assert not found.tilt.any()


def test_gather_and_scatter_differ_only_where_the_blur_varies(scene):
    def difference(footprint):
        gather, scatter = (simulate(scene, d_over_r0=4, footprint=footprint, scatter=way) for way in (False, True))
        return (gather - scatter).abs().max()

    assert difference(1e6) < 1e-4 < 0.01 < difference(20)


@pytest.mark.parametrize("psf", ["p2s", "exact"])
def test_each_part_of_a_map_looks_as_it_would_under_its_own_strength(scene, psf):
    picture, strengths = scene[:, :24].repeat(1, 1, 2)[..., :240], [0.0, 2.0, 5.0]
    options = {"footprint": 80, "psf": psf, "truth": True}
    mixed = simulate(picture, d_over_r0=torch.tensor(strengths).repeat_interleave(80).expand(24, -1), **options)
    for index, strength in enumerate(strengths):
        alone, part = simulate(picture, d_over_r0=strength, **options), slice(80 * index + 32, 80 * index + 48)
        torch.testing.assert_close(mixed.tilt[..., part], alone.tilt[..., part])
        torch.testing.assert_close(mixed.frames[..., part], alone.frames[..., part], atol=0.01, rtol=0)


def test_physical_values_give_the_textbook_optics():
    settings = SimulationSettings(**LENS, wind_speed=(3, -1.5), frame_rate=60)
    r0 = 0.185 * (525e-9**2 / (3 / 8 * 1000 * 1e-14)) ** (3 / 5)
    assert settings.optics.d_over_r0 == pytest.approx(0.1 / r0, rel=0.005)
    assert (settings.optics.sampling, settings.optics.footprint) == pytest.approx((2.1, 40))
    assert settings.motion == (pytest.approx((0.5, -0.25)), 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"d_over_r0": 8.1}, "D/r0 must be from 0 to 8, got 8.1"),
        ({"d_over_r0": None}, "give d_over_r0, from 0 to 8, or all of aperture"),
        ({"d_over_r0": (1, 2)}, "d_over_r0 must be one number, got tuple"),
        ({"d_over_r0": np.full((8, 8), -1.0)}, "the map of D/r0 must be from 0 to 8, got -1"),
        ({"d_over_r0": torch.full((8, 8), torch.nan)}, "the map of D/r0 must be from 0 to 8, got nan"),
        ({"d_over_r0": np.ones((8, 9))}, r"\(8, 8\), got \(8, 9\)"),
        ({"sampling": float("nan")}, "sampling must be from 0.25 to 8, got nan"),
        ({"footprint": 0}, "footprint must be at least 1"),
        ({"count": 0}, "count must be a whole number from 1"),
        ({"count": 2.5}, "count must be a whole number from 1"),
        ({"seed": -1}, "seed must be a whole number from 0"),
        ({"noise": 5}, "noise must be from 0 to 1"),
        ({"boiling": 1.5}, "boiling must be from 0 to 1"),
        ({"tilt": "no"}, "tilt must be True or False, got 'no'"),
        ({"wind": "12"}, "wind must be two numbers"),
        ({"wind": 2}, "wind must be two numbers"),
        ({"wind": (float("inf"), 0)}, "wind, in apertures a frame, must be from 0 to 1000"),
        ({"wind": (1, 0), "boiling": 1}, "wind contradicts a boiling of 1"),
        ({"wind_speed": (1, 0)}, "wind_speed needs frame_rate and the physical values"),
        ({"frame_rate": 30}, "frame_rate would go unused"),
        ({"tilt": False, "blur": False}, "tilt and blur are both off"),
        ({"psf": "fast"}, "psf must be 'p2s' or 'exact'"),
        ({"psf": "exact", "blur": False}, "would go unused: blur is off"),
        (LENS, "d_over_r0 and aperture contradict"),
        ({"d_over_r0": None, "aperture": 0.1, "cn2": 0}, "lack focal_length, pixel_pitch, range$"),
        (LENS | {"d_over_r0": None, "range": -5}, "range must be from 1e-30"),
        (LENS | {"d_over_r0": None, "wavelength": 525}, "sampling must be from 0.25 to 8, got .* in SI units"),
    ],
)
def test_an_impossible_setting_is_named(options, message):
    with pytest.raises(InputError, match=message):
        simulate_stream(np.zeros((8, 8)), **{"d_over_r0": 1} | options)


@pytest.mark.parametrize(
    ("pictures", "options", "message"),
    [
        (np.zeros((8, 8, 4)), {}, "must be grey or RGB"),
        (np.zeros((0, 8)), {}, "the picture is empty"),
        (np.zeros((8, 8), np.int64), {}, "uint8, uint16 or float"),
        (np.zeros((2, 8, 8)), {"count": 2}, "count is for a still"),
        (torch.zeros(2, 2, 3, 8, 8), {}, r"one still or one video, .* got \(2, 2, 3, 8, 8\)"),
        ([], {}, "no frame"),
        ("scene.png", {}, "got str"),
        ([np.zeros((8, 8)), np.zeros((8, 9))], {}, r"frame 1 is float64 \(8, 9\), but"),
        ([np.zeros((8, 8)), np.full((8, 8), np.nan)], {}, "frame 1 has pixels that are NaN"),
    ],
)
def test_unusable_pictures_are_refused(pictures, options, message):
    with pytest.raises(InputError, match=message):
        simulate(pictures, d_over_r0=1, **options)
