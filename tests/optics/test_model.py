import math

import pytest
import torch

from turbulence.optics.model import Blur, tilt_then_blur
from turbulence.optics.resampling import clearance, displace, in_view


def test_displace_keeps_fine_detail_between_pixels():
    x = torch.arange(64.0)
    wave = torch.cos(2 * math.pi * 0.33 * x).expand(1, 1, 8, 64)
    flow = torch.tensor([0.5, 0.0]).view(1, 2, 1, 1).expand(1, 2, 8, 64)
    expected = torch.cos(2 * math.pi * 0.33 * (x + 0.5))
    torch.testing.assert_close(displace(wave, flow)[0, 0, 4, 8:-8], expected[8:-8], atol=0.02, rtol=0)


def test_in_view_fades_over_one_pixel():
    flow = torch.tensor([1.5, 0.0]).view(1, 2, 1, 1).expand(1, 2, 1, 5)
    assert in_view(flow).flatten().tolist() == [1, 1, 1, 0.5, 0]


def test_clearance_is_the_distance_to_the_nearest_edge():
    flow = torch.tensor([0.25, -1.0]).view(1, 2, 1, 1).expand(1, 2, 3, 4)
    assert clearance(flow).tolist() == [[[[-1, -1, -1, -1], [0, 0, 0, -0.25], [0.25, 1, 0.75, -0.25]]]]


def test_tilt_comes_before_blur():
    point = torch.zeros(1, 1, 17, 17)
    point[..., 8, 8] = 1
    tilt = torch.zeros(1, 2, 17, 17)
    tilt[:, 0, :, :9] = 2  # only the left half looks two pixels to the right
    move_right = torch.zeros(1, 9, 9)
    move_right[0, 4, 8] = 1
    frame = tilt_then_blur(point, tilt, Blur(torch.ones(1, 1, 2, 2), move_right, 16))
    torch.testing.assert_close(frame, point.roll(2, -1), atol=1e-5, rtol=0)


@pytest.mark.parametrize("scatter", [False, True])
def test_a_flat_field_stays_flat(scatter):
    generator = torch.Generator().manual_seed(0)
    blur = Blur(torch.rand(2, 3, 4, 5, generator=generator), torch.rand(3, 7, 7, generator=generator), 8)
    frames = tilt_then_blur(
        torch.full((1, 1, 23, 30), 0.6), 3 * torch.randn(2, 2, 23, 30, generator=generator), blur, scatter
    )
    torch.testing.assert_close(frames, torch.full_like(frames, 0.6))
