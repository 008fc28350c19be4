import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from turbulence import simulate
from turbulence.preprocess.footage import Footage
from turbulence.preprocess.sensor import Sensor

SPREAD = torch.outer(*torch.tensor([[0.5, 1, 0.5]] * 2))


def sensor(frames):
    return Sensor.of(Footage(frames, slice(None), None))


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("shape", [torch.ones(1, 1), -torch.ones(1, 1), torch.ones(1, 2), torch.ones(2, 2), SPREAD])
def test_hot_and_dead_pixels_are_mended(turbulent, shape):
    dim = turbulent * 0.3 + 0.35
    marks = torch.zeros(128, 128)
    for y, x in torch.cartesian_prod(*[torch.arange(0, 125, 41)] * 2).tolist():
        marks[y + 1 : y + 1 + shape.shape[0], x + 1 : x + 1 + shape.shape[1]] = shape
    found = sensor(dim + 0.7 * marks)
    assert (found.clean(dim[0] + 0.7 * marks) - dim[0]).abs().max() < 0.05
    assert found.hot_pixels == pytest.approx(int(marks.count_nonzero()), rel=0.2)


def test_dead_pixels_do_not_hide_lesser_ones_in_thermal_data(turbulent):
    frames = turbulent * 200 + 30_000
    frames[..., 20, 20], frames[..., 40, 90], frames[..., 70, 30] = 0, 65535, 30_400
    frames = frames.to(torch.uint16)
    mended = sensor(frames).clean(frames[0]).float()
    assert mended.min() > 29_990
    assert mended.max() < 30_210


@pytest.mark.parametrize("d_over_r0", [0, 0.5, 2])
def test_stars_are_no_hot_pixels(d_over_r0):
    sky = torch.zeros(1, 64, 64)
    sky[0, 10::20, 12::20] = torch.linspace(0.3, 2, 9).view(3, 3)
    sky[0, 10::20, 13] = 0.5
    assert sensor(simulate(sky, d_over_r0=d_over_r0, sampling=1.5, count=9, noise=0.001)).hot_pixels == 0


@pytest.mark.parametrize(("width", "wander"), [(1.0, 0.2), (1.2, 0.2), (1.9, 0.2), (1.9, 0.15), (1.3, 0)])
def test_undersampled_stars_are_the_scene(width, wander):
    """`width` is their full width at half maximum."""
    places = 14 + 20 * torch.cartesian_prod(*[torch.arange(5.0)] * 2) + noise(25, 2) + wander * noise(12, 25, 2)
    y, x = (-(((torch.arange(112) - places[..., axis, None]) * 2.355 / width) ** 2) / 2 for axis in (0, 1))
    sky = torch.einsum("s,tsy,tsx->tyx", torch.linspace(0.1, 0.6, 25), y.exp(), x.exp())[:, None]
    sky += 0.05 + 0.002 * noise(*sky.shape)
    assert torch.equal(sensor(sky).clean(sky[0]), sky[0])


@pytest.mark.parametrize("light", ["blinking", "through the air", "steady in calm air"])
def test_lamps_are_the_scene(scene, light):
    night, lamps = (0.25 * scene).expand(33, 3, -1, -1), torch.zeros(33, 3, 128, 128)
    lamps[:, 0, 20:22, 70:72] = lamps[:, 1, 90:92, 30:32] = 0.7
    if light == "blinking":
        lamps[..., 12, 84] = 0.7
        lamps[torch.arange(33) % 4 > 1] = 0
    frames = night + lamps + 0.003 * noise(*lamps.shape)
    if light == "through the air":
        frames = simulate(frames[0], d_over_r0=1, sampling=1, count=9, noise=0.003)
    assert torch.equal(sensor(frames).clean(frames[0]), frames[0])


def test_a_demosaiced_hot_pixel_is_mended_in_calm_air(scene):
    frames = (0.25 * scene).repeat(9, 3, 1, 1)
    frames[:, 2, 40:43, 50:53] += 0.7 * SPREAD
    assert (sensor(frames).clean(frames[0]) - 0.25 * scene).abs().max() < 0.05


@pytest.mark.parametrize("turned", [False, True])
def test_hot_columns_and_rows_are_mended(turbulent, turned):
    frames = 0.2 + 0.5 * turbulent
    spoilt = frames.clone()
    spoilt[..., 30] += 0.05
    spoilt[..., 70:72] = 0
    frames, spoilt = (one.mT if turned else one for one in (frames, spoilt))
    found = sensor(spoilt)
    assert found.remarks == ["Mended 3 hot lines."]
    assert (found.clean(spoilt[0]) - frames[0]).abs().mean() < 0.05 * (spoilt - frames).abs().mean()


def test_a_pole_and_cross_hairs_are_no_hot_lines(scene, turbulent):
    pole, crossed = scene.clone(), 0.7 * turbulent
    pole[..., 40] = crossed[..., 64] = crossed[..., 64, :] = 1
    assert sensor(simulate(pole, d_over_r0=0.5, sampling=1, count=9)).hot_lines == 0
    assert sensor(pole + 0.003 * noise(9, *pole.shape)).hot_lines == 0
    assert sensor(crossed).hot_lines == 0
    assert sensor(crossed).overlays.mask[64].all()


@pytest.mark.parametrize("calm", [False, True])
def test_a_colon_of_single_pixels_is_not_mended(turbulent, calm):
    frames = 0.1 + 0.3 * (turbulent[[0] * 9] if calm else turbulent)
    frames[..., 10:19, [20, 24, 32, 36]] = frames[..., [10, 14, 18], 20:25] = frames[..., [12, 16], 28] = 1
    found = sensor(frames)
    assert torch.equal(found.put_back(found.clean(frames[0]), frames[0]), frames[0])
    assert calm or found.overlays.mask[12, 28]


def test_sharp_pictures_keep_their_dots_and_corners(scene):
    page = torch.ones(1, 64, 64)
    page[:, 10:30, 10:20] = page[:, 40, 5:60] = 0
    for picture in (scene, page):
        assert sensor(picture + 0.003 * noise(9, *picture.shape)).hot_pixels == 0


def test_bars_are_found_despite_a_ruined_frame(turbulent):
    frames = F.pad(turbulent, (5, 0, 12, 14))
    frames[0] = noise(*frames.shape[1:])
    assert sensor(frames).area == (slice(12, 140), slice(5, 133))


def test_a_black_sky_is_no_bar():
    planet = F.pad(torch.ones(1, 20, 20), (38,) * 4)
    assert sensor(simulate(planet, d_over_r0=2, count=6, device="cpu")).area == (slice(0, 96), slice(0, 96))


def test_a_burnt_in_caption_keeps_its_letters(turbulent):
    caption = np.zeros((128, 128), np.uint8)
    cv2.putText(caption, "1230 Cam", (3, 20), cv2.FONT_HERSHEY_COMPLEX, 0.7, 255, 2)
    frames = (turbulent * 0.3 + 0.1).masked_fill(torch.from_numpy(caption > 127), 1)
    assert sensor(frames).hot_pixels == 0
