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
