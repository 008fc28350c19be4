import pytest
import torch
import torch.nn.functional as F

from turbulence import restore_image, simulate
from turbulence.evaluation import psnr
from turbulence.survey.conditions import exposures, mend_stuck_pixels, picture_area


def restored(frames):
    return restore_image(frames, preset="fast")


@pytest.fixture(scope="module")
def expected(turbulent):
    return restored(turbulent).image


@pytest.mark.parametrize(
    "ruin",
    [torch.zeros_like, torch.ones_like, lambda frame: frame.flip(1), lambda frame: F.pad(frame[:, :64], (0, 0, 0, 64))],
)
def test_a_ruined_frame_is_left_out(turbulent, expected, ruin):
    result = restored(torch.cat([ruin(turbulent[0])[None], turbulent]))
    assert (result.frames_used, result.frames_read) == (list(range(1, 17)), 17)
    assert torch.equal(result.image, expected)


def test_a_drifting_camera_loses_no_frame_and_keeps_its_exposure(turbulent):
    frames = torch.stack([frame[:, 16:112, 2 * index : 2 * index + 96] for index, frame in enumerate(turbulent)])
    assert len(restored(frames).frames_used) == 16
    assert (exposures(frames) == 1).all()


def test_changing_exposure_is_taken_out(turbulent, expected):
    assert psnr(restored(turbulent * torch.linspace(0.7, 1.3, 16).view(-1, 1, 1, 1)).image.clamp(0, 1), expected) > 42


def test_hot_pixels_are_mended(turbulent):
    dim = turbulent * 0.3
    hot = dim.clone()
    hot[..., 10::25, 12::25] = 1
    assert psnr(restored(hot).image, restored(dim).image) > 50


def test_a_star_is_no_hot_pixel():
    frames = torch.zeros(4, 1, 16, 16)
    frames[..., 7:10, 7:10] = torch.outer(*torch.tensor([[0.5, 1, 0.5]] * 2))
    assert torch.equal(mend_stuck_pixels(frames.clone()), frames)


def test_letterbox_bars_change_nothing(turbulent, expected):
    bars = (5, 0, 12, 14)
    assert psnr(restored(F.pad(turbulent, bars)).image, F.pad(expected, bars)) > 55


def test_a_black_sky_is_no_bar():
    planet = F.pad(torch.ones(1, 20, 20), (38,) * 4)
    assert picture_area(simulate(planet, d_over_r0=2, count=6, device="cpu"), span=1) == (slice(0, 96), slice(0, 96))
