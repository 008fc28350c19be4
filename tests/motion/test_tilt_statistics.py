import pytest
import torch

from turbulence.motion.tilt_statistics import TiltCorrelation, tilt_correlation


def test_a_moving_average_along_each_components_own_axis_gives_a_triangle():
    noise = torch.randn(200, 2, 23, 33, generator=torch.Generator().manual_seed(0))
    tilts = torch.stack([noise[:, 0, 3:].unfold(2, 4, 1).sum(-1), noise[:, 1, :, 3:].unfold(1, 4, 1).sum(-1)], 1)
    found = tilt_correlation(tilts + 5, spacing=4)
    assert found.distance == list(range(0, 41, 4))
    assert found.along == pytest.approx([1, 0.75, 0.5, 0.25] + [0] * 7, abs=0.02)
    assert found.across == pytest.approx([1] + [0] * 10, abs=0.02)


@pytest.mark.parametrize(
    "tilts", [torch.zeros(4, 2, 9, 9), torch.arange(162.0).view(1, 2, 9, 9), torch.eye(2)[..., None, None]]
)
def test_no_motion_or_no_room_gives_no_curves(tilts):
    assert tilt_correlation(tilts, 4) == TiltCorrelation([], [], [])
