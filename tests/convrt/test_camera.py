import pytest
import torch

from turbulence.convrt.camera import weigh_drift
from turbulence.convrt.trends import over_time, trend_matrix

TIME = torch.arange(24.0) - 11.5
JITTER = (-1) ** torch.arange(24.0)


def speeds(x, y):
    """Along x and y, of the still path and of the steady one, for a camera that moves so."""
    camera = torch.eye(3).repeat(24, 1, 1)
    camera[:, 0, 2], camera[:, 1, 2] = x, y
    plain = (over_time(trend_matrix(24, torch.inf, degree), camera) for degree in (0, 1))
    paths = weigh_drift(camera, *plain, torch.tensor([50.0, 50, 1]))
    return [(path[1] - path[0])[:2, 2].tolist() for path in paths]


def test_a_plain_drift_is_believed_however_the_other_axis_shakes():
    still, _ = speeds(3 * JITTER, 0.15 * TIME + 0.3 * JITTER)
    assert still == pytest.approx([0, 0.15], abs=0.005)


def test_a_level_pan_stays_level():
    _, steady = speeds(2 * TIME + JITTER, 0.05 * TIME + JITTER)
    assert steady == pytest.approx([2, 0], abs=0.02)


def test_slow_air_is_not_taken_for_a_drift():
    still, _ = speeds(2 * torch.sin(TIME / 8), JITTER)
    assert still == pytest.approx([0, 0], abs=1e-4)
