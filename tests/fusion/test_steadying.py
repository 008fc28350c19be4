import numpy as np
import pytest
import skimage.data
import torch

import turbulence
from turbulence.fusion.steadying import SteadySettings, analyse_motion, steady
from turbulence.motion.camera import follow_camera
from turbulence.motion.registration import RegistrationSettings
from turbulence.motion.tracks import Tracks
from turbulence.signal.filters import Nodes, smooth

COUNT, SIZE = 16, 96
SETTINGS = RegistrationSettings()
SCENE = torch.from_numpy(skimage.data.coffee()[::2, ::2].astype(np.float32) / 255).permute(2, 0, 1)


def film(pan=0, speed=0):
    """A dark 16-pixel square crosses at `speed` while the camera pans, both in pixels a frame."""
    frames = torch.stack([SCENE[:, 40 : 40 + SIZE, 60 + pan * t : 60 + SIZE + pan * t] for t in range(COUNT)])
    for t, frame in enumerate(frames if speed else []):
        frame[:, 40:56, 8 + speed * t : 24 + speed * t] = torch.tensor([0.0, 0.2, 0.9]).view(3, 1, 1)
    return frames


def through_air(frames, **options):
    return turbulence.simulate(frames, d_over_r0=1.5, footprint=25, noise=0.005, **options)


def steadied(frames):
    return steady(frames, analyse_motion(frames, SETTINGS), SteadySettings())


def error(a, b):
    return (a - b)[..., 6:-6, 6:-6].square().mean()


def test_a_still_scene_stands_still():
    frames = through_air(film())
    assert steadied(frames).frames.diff(dim=0).square().mean() < frames.diff(dim=0).square().mean() / 30


@pytest.mark.parametrize(("pan", "speed"), [(3, 0), (0, 4), (-2, 4)])
def test_real_motion_stays_and_the_shimmer_goes(pan, speed):
    frames, calm = through_air(film(pan, speed)), through_air(film(pan, speed), tilt=False)
    assert error(steadied(frames).frames, calm) < error(frames, calm) / 2


def test_what_crosses_keeps_its_colour_and_leaves_no_ghost():
    blue = steadied(through_air(film(speed=4))).frames[:, 2, 45:51].mean(1)
    with_it, without = (through_air(film(speed=speed), tilt=False)[:, 2, 45:51].mean(1) for speed in (4, 0))
    for t in range(COUNT):
        away = (torch.arange(SIZE) - (16 + 4 * t)).abs()
        assert (blue[t] - with_it[t])[away < 3].abs().mean() < 0.08
        assert (blue[t] - without[t])[away > 18].mean().abs() < 0.01


def test_the_camera_is_followed_past_what_crosses():
    motion, middle = analyse_motion(film(pan=3, speed=4), SETTINGS), torch.tensor([SIZE / 2, SIZE / 2, 1])
    shifts = (follow_camera(motion.tracks, motion.detail) @ middle - middle)[:, :2]
    expected = torch.stack([-3.0 * (torch.arange(COUNT) - COUNT // 2), torch.zeros(COUNT)], 1)
    torch.testing.assert_close(shifts, expected, atol=0.7, rtol=0)


def test_tracks_lead_to_the_middle_frame():
    flows = Tracks.of(film(pan=2)[:7], Nodes((SIZE, SIZE), 4)).to_middle()
    torch.testing.assert_close(flows.flatten(2).median(2).values[:, 0], 2.0 * (torch.arange(7) - 3), atol=0.1, rtol=0)


@pytest.mark.parametrize("motion", [{}, {"pan": 2, "speed": 4}])
def test_footage_with_no_turbulence_is_unharmed(motion):
    frames = smooth(film(**motion), 0.5)
    assert error(steadied(frames).frames, frames) < 10 ** (-38 / 10)


@pytest.mark.parametrize("shape", [(1, 3, 40, 40), (2, 1, 16, 16), (3, 3, 17, 203), (5, 1, 150, 16)])
@pytest.mark.parametrize("content", ["noise", "flat"])
def test_any_size_and_content_give_finite_frames(shape, content):
    noise = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    frames = noise if content == "noise" else torch.full(shape, 0.5)
    result = steadied(frames)
    assert result.frames.shape == result.noise.shape == shape
    assert result.noise.isfinite().all()
    assert result.frames.mean().item() == pytest.approx(frames.mean().item(), abs=0.02)
