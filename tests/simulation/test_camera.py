import itertools
import math
import pickle

import pytest
import torch

from turbulence import Camera, InputError, RandomTurbulence, simulate, simulate_stream
from turbulence.signal.filters import smooth
from turbulence.signal.gamma import from_light, to_light
from turbulence.simulation.codecs import compress

AIR = {"d_over_r0": 2, "count": 3, "device": "cpu"}


@pytest.fixture(scope="module")
def picture(photo):
    return torch.from_numpy(photo[30:70, 40:96]).permute(2, 0, 1) / 255


def test_the_air_acts_on_light(picture):
    expected = from_light(simulate(to_light(picture), **AIR).clamp(0, 1))
    torch.testing.assert_close(simulate(picture, camera=Camera(gamma=2.4), **AIR), expected)


def test_the_lens_and_the_unsharp_mask_follow_the_air(picture):
    soft = smooth(simulate(picture, **AIR), 0.8).clamp(0, 1)
    made = simulate(picture, camera=Camera(lens=0.8, sharpen=1.5, sharpen_radius=2), **AIR)
    torch.testing.assert_close(made, (soft + 1.5 * (soft - smooth(soft, 2))).clamp(0, 1))


@pytest.mark.parametrize("level", [0.2, 0.7])
def test_the_noises_add_in_quadrature(level):
    camera = Camera(read_noise=0.01, shot_noise=0.04)
    frames = simulate(torch.full((1, 100, 100), level), noise=0.02, camera=camera, **AIR)
    assert frames.diff(dim=0).var() / 2 == pytest.approx(0.01**2 + 0.02**2 + level * 0.04**2, rel=0.04)


@pytest.mark.parametrize("codec", ["h264", "hevc", "jpeg"])
def test_a_clip_goes_through_one_encoder_and_keeps_its_truth(picture, codec):
    options = AIR | {"count": 35, "truth": True}  # more than a batch
    plain = simulate(picture, camera=Camera(read_noise=0.01), **options)
    made = simulate(picture, camera=Camera(read_noise=0.01, codec=codec), **options)
    assert torch.equal(made.frames, compress(plain.frames, codec, None))
    assert torch.equal(made.tilt, plain.tilt)
    assert 0.003 < (made.frames - plain.frames).std() < 0.04


def test_an_endless_stream_is_compressed_as_it_comes(picture):
    stream = simulate_stream(itertools.repeat(picture), d_over_r0=1, camera=Camera(codec="h264", resize=0.5))
    assert next(stream).shape == (3, 20, 28)


def test_an_exposure_is_the_mean_of_its_instants(picture):
    """Frozen air makes them the same as the frames of a faster camera."""
    instants = simulate(picture, d_over_r0=3, wind=(0.05, 0), count=16, truth=True)
    exposed = simulate(picture, d_over_r0=3, wind=(0.4, 0), exposure=0.5, count=2, truth=True)
    for name in "frames", "tilt":
        expected = getattr(instants, name).unflatten(0, (2, 8))[:, :4].mean(1)
        torch.testing.assert_close(getattr(exposed, name), expected, atol=1e-4, rtol=0)


def test_boiling_averages_the_tilt_during_an_exposure():
    options = {"d_over_r0": 2, "footprint": 4, "blur": False, "boiling": 0.9, "count": 60, "truth": True}
    short, long = (simulate(torch.zeros(1, 48, 48), exposure=one, **options).zernike[:, :2] for one in (0, 1))
    rate = -math.log(0.1)
    assert long.var() / short.var() == pytest.approx(2 * (rate - 0.9) / rate**2, rel=0.1)


def test_each_sample_draws_its_own_camera_and_labels_follow_its_size(picture):
    steps = {"gamma": 2.4, "sharpen": (0, 2), "sharpen_radius": (1, 2), "resize": 2, "codec": "jpeg"}
    augment = RandomTurbulence(2, wind=(0, 0.2), exposure=(0, 1), camera=steps | {"quality": (60, 95)})
    images, labels = picture.expand(3, -1, -1, -1), torch.arange(40 * 56).view(40, 56).expand(3, -1, -1)
    draw = pickle.loads(pickle.dumps(augment)).draw(images, seed=0)
    assert len({(one.settings.camera.quality, one.settings.exposure) for one in draw.samples}) == 3
    assert draw(images).shape == (3, 3, 80, 112)
    assert torch.equal(draw(images), augment(images, seed=0))
    assert torch.equal(draw.mask(labels)[:, ::2, ::2], draw.mask(labels)[:, 1::2, 1::2])
    other = torch.rand(images.shape, generator=torch.Generator().manual_seed(0))
    assert (draw.linear(images) * other).sum() == pytest.approx(float((images * draw.adjoint(other)).sum()), rel=1e-4)


def test_gradients_flow_through_a_camera_even_in_the_dark():
    dark = torch.zeros(1, 16, 16).index_fill(2, torch.arange(4), 0.5).requires_grad_()
    camera = Camera(lens=0.5, shot_noise=0.01, gamma=2.4, denoise=0.01, sharpen=1, resize=1.5)
    simulate(dark, camera=camera, **AIR).sum().backward()
    assert dark.grad.isfinite().all()
    with torch.no_grad():
        above, below = (simulate(dark * gain, camera=camera, **AIR).sum() for gain in (1.01, 0.99))
        assert (dark.grad * dark).sum() == pytest.approx(float(above - below) / 0.02, rel=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"camera": {"lens": 1}}, "camera must be a turbulence.Camera, got dict"),
        ({"camera": Camera(gamma=0.45)}, "gamma must be from 1 to 4"),
        ({"camera": Camera(lens=float("nan"))}, "lens must be from 0 to 32"),
        ({"camera": Camera(codec="vp9")}, "codec must be one of h264, hevc, jpeg"),
        ({"camera": Camera(codec="h264", quality=85)}, "the quality of h264 must be from 0 to 51"),
        ({"camera": Camera(quality=20)}, "quality would go unused"),
        ({"camera": Camera(sharpen_radius=2)}, "sharpen_radius would go unused"),
        ({"camera": Camera(bayer="RGGB")}, "bayer needs RGB"),
        ({"camera": Camera(resize=0.125)}, "leaves nothing of pictures of 8 x 3"),
        ({"camera": Camera(codec="jpeg")}, "no gradient flows back through codec"),
        ({"exposure": 0.5}, "give wind, or a boiling below 1"),
        ({"exposure": 2, "boiling": 0.1}, "exposure must be from 0 to 1"),
        ({"exposure_time": 0.01, "boiling": 0.1}, "needs frame_rate"),
        ({"exposure_time": 0.1, "frame_rate": 25, "boiling": 0.1}, "times frame_rate must be from 0 to 1"),
    ],
)
def test_what_no_camera_does_is_refused_at_the_call(options, message):
    with pytest.raises(InputError, match=message):
        simulate_stream(torch.zeros(1, 3, 8, requires_grad=True), d_over_r0=1, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"camera": {"iso": 100}}, "a camera has no 'iso'"),
        ({"camera": {"resize": (1, 2)}}, "resize must be one value"),
        ({"camera": {"lens": (0, 50)}}, "lens must be from 0 to 32"),
        ({"exposure": (0, 1)}, "give wind, or a boiling below 1"),
    ],
)
def test_ranges_are_checked_at_once(options, message):
    with pytest.raises(InputError, match=message):
        RandomTurbulence(**options)
