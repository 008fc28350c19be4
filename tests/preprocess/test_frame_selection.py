import pytest
import torch

from turbulence.preprocess.frame_selection import SelectionSettings, select_frames
from turbulence.signal.filters import smooth


def test_the_sharpest_frames_are_kept_whatever_their_exposure(prepare, turbulent):
    frames = torch.stack([smooth(frame, 0.9) * 1.2 if index % 2 else frame for index, frame in enumerate(turbulent)])
    assert sum(position % 2 for position in prepare(frames, keep=0.25).fitted) == 0


@pytest.mark.parametrize(
    ("count", "keep", "used"),
    [(20, None, 20), (100, None, 64), (800, None, 400), (800, 0.1, 80), (20, 0.01, 2), (100, 0.07, 7), (99, 1, 99)],
)
def test_keep_sets_the_share(count, keep, used):
    sharpness = torch.rand(count, generator=torch.Generator().manual_seed(0))
    fitted, pooled = select_frames(range(count), sharpness, SelectionSettings(keep))
    assert sorted(fitted + pooled) == sorted(sharpness.topk(used).indices.tolist())
    assert len(fitted) == min(used, 24)


def test_the_fitted_frames_are_the_best_of_each_stretch():
    sharpness = torch.tensor([9.0, 8, 7, 1, 3, 2])
    assert select_frames(range(6), sharpness, SelectionSettings(fitted=2)) == ([0, 4], [1, 2, 3, 5])


def test_a_sharp_intruder_does_not_attract_the_selection(prepare, turbulent):
    frames = turbulent.clone()
    frames[5:8, :, 40:56, 50:66] = 1
    found = prepare(frames, keep=0.25)
    assert [found.left_out[index] for index in (5, 6, 7)] == ["partly hidden"] * 3
    assert not prepare(turbulent).conditions.occluded


def test_a_small_target_is_ranked_by_its_own_sharpness_and_not_by_the_skys_noise(prepare):
    frames = torch.zeros(12, 1, 240, 320)
    frames[..., 100:114, 150:166] = 0.6
    frames = torch.stack([smooth(frame, 1.5 + 0.5 * (index % 2)) for index, frame in enumerate(frames)])
    frames += 0.1 + 0.03 * torch.randn(frames.shape, generator=torch.Generator().manual_seed(0))
    assert prepare(frames, keep=0.5).fitted == list(range(0, 12, 2))
