import pytest
import torch

from turbulence.preprocess.bad_frames import bad_video_frames
from turbulence.preprocess.exposure import flicker
from turbulence.preprocess.footage import Footage
from turbulence.preprocess.frame_statistics import FrameStatistics
from turbulence.preprocess.sensor import Sensor


def statistics_of(frames):
    footage = Footage(frames, slice(None), None)
    return FrameStatistics.of(footage, Sensor.of(footage))


@pytest.fixture
def pan(scene):
    return torch.stack([scene[:, 20:100, 2 * index : 2 * index + 80] for index in range(24)])


@pytest.mark.parametrize("positions", [[0], [9], [9, 10, 11], [5, 23]])
@pytest.mark.parametrize(
    ("ruin", "reason"),
    [
        (torch.zeros_like, "blank"),
        (lambda frames: frames * torch.nan, "corrupt"),
        (lambda frames: frames.flip(2), "unlike the others"),
    ],
)
def test_bad_frames_are_found_in_a_pan(pan, positions, ruin, reason):
    pan[positions] = ruin(pan[positions])
    assert bad_video_frames(statistics_of(pan)) == dict.fromkeys(positions, reason)


def test_a_cut_and_a_fade_are_no_ruin(pan):
    assert not bad_video_frames(statistics_of(torch.cat([pan, pan.flip(2)])))
    assert not bad_video_frames(statistics_of(pan * torch.linspace(0.1, 1, 24).view(-1, 1, 1, 1)))


def test_flicker_is_told_from_motion(pan):
    gains = 1 + 0.2 * torch.tensor([1.0, -1, -1, 1] * 6)
    assert (flicker(statistics_of(pan), range(24)) == 1).all()
    torch.testing.assert_close(
        flicker(statistics_of(pan * gains.view(-1, 1, 1, 1)), range(24)), gains, atol=0.04, rtol=0
    )
