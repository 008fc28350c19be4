import pytest
import torch
import torch.nn.functional as F

from turbulence.signal.filters import smooth


def noise(like):
    return torch.randn(like.shape, generator=torch.Generator().manual_seed(0))


def test_clean_footage_has_no_faults(prepare, turbulent):
    found = prepare(turbulent)
    assert (found.left_out, found.remarks) == ({}, [])


@pytest.mark.parametrize(
    ("ruin", "reason"),
    [
        (torch.zeros_like, "blank"),
        (torch.ones_like, "blank"),
        (lambda frames: 0.002 * noise(frames), "blank"),
        (lambda frames: frames * torch.nan, "corrupt"),
        (lambda frames: frames.flip(2), "unlike the others"),
        (lambda frames: noise(frames).sigmoid(), "unlike the others"),
        (lambda frames: F.pad(frames[..., :64, :], (0, 0, 0, 64)), "unlike the others"),
        (lambda frames: frames * 0.2, "too dark"),
        (lambda frames: frames * 4, "too bright"),
        (lambda frames: frames + 0.1 * noise(frames), "too noisy"),
        (lambda frames: smooth(frames, 2.5), "smeared"),
    ],
)
@pytest.mark.parametrize("positions", [[0, 8], [7, 8, 9]])
def test_bad_frames_are_left_out_with_their_reason(prepare, turbulent, ruin, reason, positions):
    frames = turbulent.clone()
    frames[positions] = ruin(frames[positions])
    assert prepare(frames).left_out == dict.fromkeys(positions, reason)


def test_most_frames_may_be_black(prepare, turbulent):
    assert prepare(torch.cat([0.002 * noise(turbulent), turbulent[:6]])).fitted == list(range(16, 22))


@pytest.mark.parametrize("recoding", [0, 0.0005])
def test_repeated_frames_count_once(prepare, turbulent, recoding):
    frames = turbulent.repeat_interleave(2, 0)
    assert prepare(frames + recoding * noise(frames)).left_out == dict.fromkeys(range(1, 32, 2), "repeated")


def test_the_camera_is_followed_past_the_first_view(prepare, turbulent):
    steps = torch.arange(40) * 2
    found = prepare([turbulent[index % 16, :, 30:110, x : x + 48] for index, x in enumerate(steps.tolist())])
    assert not found.left_out
    assert (found.conditions.shift[:, 0] + steps - 39).abs().max() < 5  # the air moves so small a view too


@pytest.mark.parametrize(("gain", "offset"), [(0.3, 0), (0.05, 0), (0, 0.1), (0.2, -0.1)])
def test_exposure_is_measured_under_shake(prepare, turbulent, gain, offset):
    swing = torch.tensor([1.0, -1, 0.5, -0.5] * 4)[:, None]
    views = [frame[:, 3 * (t % 5) :, 2 * (t % 7) :][:, :112, :112] for t, frame in enumerate(turbulent)]
    found = prepare([view * (1 + gain * s) + offset * s for view, s in zip(views, swing, strict=True)]).conditions
    torch.testing.assert_close(found.gain, 1 + gain * swing, atol=0.03, rtol=0)
    torch.testing.assert_close(found.offset, offset * swing, atol=0.015, rtol=0)


def test_frames_between_bumps_are_not_repeats(prepare, turbulent):
    bumped = [frame[..., 20 * (t in (3, 4, 7, 8, 11)) :][..., :100] for t, frame in enumerate(turbulent)]
    assert not prepare(bumped).left_out


def test_a_large_dark_thing_is_no_change_of_exposure(prepare, turbulent):
    frames = 0.4 + 0.3 * turbulent
    for index, frame in enumerate(frames):
        frame[:, 50:100, 8 * index :][..., :80] = 0.05
    assert (prepare(frames).conditions.gain - 1).abs().max() < 0.03
