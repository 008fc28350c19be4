import cv2
import numpy as np
import pytest


@pytest.fixture(scope="session")
def pan(photo):
    """(12, 80, 96, 3) uint8, in which the scene moves 2 pixels left each frame."""
    return np.stack([photo[20:100, 2 * t : 2 * t + 96] for t in range(12)])


@pytest.fixture(scope="session")
def shimmering(pan):
    """The same, each frame blurred and bent at random by about a pixel."""
    rng, grid = np.random.default_rng(0), np.dstack(np.meshgrid(np.arange(96), np.arange(80)))
    places = (grid + cv2.resize(rng.normal(0, 1.2, (6, 7, 2)), (96, 80), interpolation=cv2.INTER_CUBIC) for _ in pan)
    return np.stack(
        [
            cv2.remap(
                cv2.GaussianBlur(frame, (0, 0), 1), np.float32(at), None, cv2.INTER_CUBIC, None, cv2.BORDER_REFLECT
            )
            for frame, at in zip(pan, places, strict=True)
        ]
    )
