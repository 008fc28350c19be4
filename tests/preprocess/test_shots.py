import numpy as np
import pytest
from skimage import data

from turbulence import simulate
from turbulence.preprocess.footage import Footage
from turbulence.preprocess.frame_statistics import FrameStatistics
from turbulence.preprocess.sensor import Sensor
from turbulence.preprocess.shots import find_shots

SCENES = [data.camera()[::2, ::2], data.astronaut()[::2, ::2, 1], data.coins(), data.brick(), data.moon()[::2, ::2]]


def shot(scene, count, pan=0):
    wide = simulate(SCENES[scene][40:136, : 128 + pan * count], d_over_r0=3, count=count, noise=0.01, seed=scene)
    return np.stack([frame[:, pan * time : pan * time + 128] for time, frame in enumerate(wide)])


def lengths(frames):
    footage = Footage(frames, slice(None), None)
    statistics = FrameStatistics.of(footage, Sensor.of(footage))
    return [len(each.positions) for each in find_shots(statistics, range(len(frames)))]


@pytest.mark.parametrize("counts", [[1], [1, 1], [6, 1, 5], [1, 1, 1, 1, 1], [2, 7, 3, 1]])
def test_cuts_are_found(counts):
    assert lengths(np.concatenate([shot(scene, count) for scene, count in enumerate(counts)])) == counts


def test_a_fast_pan_a_jolt_and_flicker_are_no_cut():
    assert lengths(shot(1, 8, pan=16)) == [8]
    assert lengths(shot(0, 12, pan=1)[[0, 0, 0, 0, 0, 11, 11, 11]]) == [8]
    assert lengths(shot(2, 6) / 255 * np.array([1, 0.6, 1, 1, 0.7, 1])[:, None, None]) == [6]


@pytest.mark.parametrize("noise", [0, 0.05])
def test_frames_with_no_picture_are_one_shot(noise):
    assert lengths(np.random.default_rng(0).normal(0.5, noise, (9, 64, 64))) == [9]
