import math

import pytest
import torch

from turbulence.signal.resizing import resize


def wave(length, cycles):
    return torch.cos(2 * math.pi * cycles * (torch.arange(length) + 0.5) / length).expand(length, -1)


@pytest.mark.parametrize(("old", "new"), [(200, 80), (80, 200), (151, 100)])
def test_coarse_detail_keeps_its_contrast_and_its_place(old, new):
    cycles = round(0.3 * min(old, new))
    torch.testing.assert_close(resize(wave(old, cycles), (new, new)), wave(new, cycles), atol=0.02, rtol=0)


def test_detail_that_is_too_fine_leaves_no_alias():
    assert resize(wave(200, 60), (80, 80)).abs().max() < 0.01
