import cv2
import numpy as np
import pytest
import torch

import turbulence
from turbulence.preprocess.overlays import overlays


@pytest.fixture(scope="module")
def captioned(turbulent):
    """Hazy frames with sharp white letters near their top."""
    letters = cv2.putText(np.zeros((128, 128), np.uint8), "CAM 12", (8, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 255, 2)
    return (0.3 + 0.3 * turbulent).lerp(torch.ones(()), torch.from_numpy(letters) / 255)


def test_only_the_caption_is_found(turbulent, captioned):
    found = overlays(captioned)[0]
    assert found[8:24, 10:60].min() > 0.95
    assert found[56:].max() == 0
    assert overlays(turbulent).max() == 0


@pytest.mark.parametrize(("restore", "field"), [("restore_image", "image"), ("restore_video", "frames")])
def test_a_caption_is_not_sharpened(captioned, restore, field):
    restore = getattr(turbulence, restore)
    soft, sharp = (getattr(restore(captioned[:8], preset="fast", sharpen=amount), field) for amount in (0, 1))
    assert (sharp - soft)[..., 8:24, 10:60].abs().max() < 0.001 < (sharp - soft)[..., 56:, :].abs().max()
