import pytest
import torch

from turbulence.optics.resampling import displace
from turbulence.signal.filters import smooth
from turbulence.tiling.windows import WindowSettings, join

SETTINGS, CPU = WindowSettings(), torch.device("cpu")
SHARED, LENGTH = SETTINGS.overlap, 20


def bent(scene, seed):
    """The scene under a mean tilt of 0.7 pixels rms."""
    tilt = smooth(torch.randn(1, 2, *scene.shape[1:], generator=torch.Generator().manual_seed(seed)), 12)
    return displace(scene[None], 0.7 * tilt / tilt.square().mean().sqrt())[0]


def filmed(scene, pan, crossing):
    frames = torch.stack([scene[:, 20:84, pan * time : pan * time + 80] for time in range(LENGTH)])
    for time in range(LENGTH * crossing):
        frames[time, :, 20:32, 3 * time : 3 * time + 12] = 1
    return frames


@pytest.mark.parametrize(("pan", "crossing"), [(0, False), (2, False), (0, True)])
def test_a_window_goes_on_in_the_geometry_before_it(scene, pan, crossing):
    earlier, later = (filmed(bent(scene, seed), pan, crossing) for seed in (1, 2))
    joined = torch.stack(list(join(earlier[:SHARED], later, 10, SETTINGS, CPU)))
    known = slice(6, -6 - pan * (LENGTH - SHARED))  # the columns that the earlier window had seen
    apart, left = ((frames - earlier)[..., 6:-6, known].square().mean((1, 2, 3)) for frames in (later, joined))
    assert (left[: SHARED + 1] < apart[: SHARED + 1] / 8).all()  # a cross-fade would end at 1
    assert left[-1] < apart[-1] / 2


def test_the_geometry_gives_way_slowly_and_evenly(scene):
    earlier, later = (filmed(bent(scene, seed), 0, False) for seed in (1, 2))
    joined = torch.stack([earlier[0], *join(earlier[:SHARED], later, 1, SETTINGS, CPU)])
    jump = (later - earlier)[..., 6:-6, 6:-6].square().mean()
    assert joined.diff(dim=0)[..., 6:-6, 6:-6].square().mean((1, 2, 3)).max() < jump / 100
    from_earlier, from_later = ((joined[-1] - one[-1])[..., 6:-6, 6:-6].square().mean() for one in (earlier, later))
    assert from_earlier / from_later == pytest.approx(1, abs=0.4)  # the mean of two windows


def test_windows_that_agree_are_left_alone(scene):
    frames = filmed(scene, 2, True)
    torch.testing.assert_close(
        torch.stack(list(join(frames[:SHARED], frames, 1, SETTINGS, CPU))), frames, atol=1e-4, rtol=0
    )
