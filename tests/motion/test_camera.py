import pytest
import torch

from turbulence.motion.camera import with_plain_drift
from turbulence.signal.trends import over_time, trend_matrix

TIME = torch.arange(24.0) - 11.5
JITTER = (-1) ** torch.arange(24.0)


def speeds(x, y):
    """Along x and y, of the path that is believed of a camera that moves so."""
    camera = torch.eye(3).repeat(24, 1, 1)
    camera[:, 0, 2], camera[:, 1, 2] = x, y
    plain = (over_time(trend_matrix(24, torch.inf, degree), camera) for degree in (0, 1))
    path = with_plain_drift(camera, *plain, torch.tensor([50.0, 50, 1]))
    return (path[1] - path[0])[:2, 2].tolist()


def test_a_plain_drift_is_believed_however_the_other_axis_shakes():
    assert speeds(3 * JITTER, 0.15 * TIME + 0.3 * JITTER) == pytest.approx([0, 0.15], abs=0.005)


def test_slow_air_is_not_taken_for_a_drift():
    assert speeds(2 * torch.sin(TIME / 8), JITTER) == pytest.approx([0, 0], abs=1e-4)
