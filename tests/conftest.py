import cv2
import pytest
import skimage.data
import torch

import turbulence


@pytest.fixture(scope="session")
def photo():
    """(128, 128, 3) uint8. No network here was trained on any photograph."""
    return cv2.resize(skimage.data.astronaut()[:256, 96:352], (128, 128), interpolation=cv2.INTER_AREA)


@pytest.fixture(scope="session")
def scene(photo):
    """The same as grey (1, 128, 128) floats."""
    return torch.from_numpy(photo).float().mean(-1)[None] / 255


@pytest.fixture(scope="session")
def turbulent(scene):
    return turbulence.simulate(scene, d_over_r0=2.5, sampling=2, count=16, noise=0.003, device="cpu")
