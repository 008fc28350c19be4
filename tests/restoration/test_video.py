from dataclasses import replace

import cv2
import numpy as np
import pytest
import skimage.data
import torch
from numpy.testing import assert_array_equal
from scipy.ndimage import gaussian_filter1d

from turbulence import InputError, restore_video, simulate
from turbulence.deblur.turbulence_detection import Detection
from turbulence.evaluation import align, psnr
from turbulence.fusion import steadying
from turbulence.restoration.windowed import schedule
from turbulence.settings import PRESETS
from turbulence.tiling.tiles import TileSettings
from turbulence.tiling.windows import WindowSettings

STEADY = {"preset": "fast", "sharpen": 0, "device": "cpu"}
NO_PRIORS = dict.fromkeys(("lpips", "clip", "depth", "enhancer"), False)


@pytest.fixture(scope="module")
def truth(photo):
    return photo[30:70, 40:96]


@pytest.fixture(scope="module")
def clip(truth):
    """(14, 40, 56, 3) uint8."""
    return simulate(truth, d_over_r0=1.5, count=14, noise=0.004)


@pytest.fixture(scope="module")
def steadied(clip):
    return restore_video(clip, **STEADY)


@pytest.fixture
def in_pieces(monkeypatch):
    """Two windows of two tiles."""
    small = {
        "windows": WindowSettings(length=9, longest_whole=9, overlap=3),
        "tiles": TileSettings(size=40, overlap=16),
    }
    monkeypatch.setitem(PRESETS, "fast", replace(PRESETS["fast"], **small))


@pytest.fixture
def pieces(monkeypatch):
    """Lists the shape of each piece that is restored. `pieces.before` is called with each."""

    class Pieces(list):
        def before(self, frames):
            pass

    seen, real = Pieces(), schedule.restore_window

    def spy(frames, *more):
        seen.before(frames)
        seen.append(frames.shape)
        return real(frames, *more)

    monkeypatch.setattr(schedule, "restore_window", spy)
    return seen


def shimmer(frames):
    return np.square(np.diff(frames.astype(float), axis=0)).mean((1, 2, 3))


def fidelity(frames, truth):
    return np.mean([psnr(frame, truth) for frame in frames])


def test_the_result_is_steadier_and_sharper(turbulent, scene):
    result = restore_video(turbulent, preset="fast")
    assert (result.frames.shape, result.frames.dtype) == (turbulent.shape, turbulent.dtype)
    assert shimmer(result.frames.numpy()).mean() < shimmer(turbulent.numpy()).mean() / 8
    restored, best_raw = (
        max(psnr(align(one, scene), scene) for one in some[::8]) for some in (result.frames, turbulent)
    )
    assert restored > best_raw + 2
    assert result.tilt_rms == pytest.approx(1.8, rel=0.4)
    assert (result.cuts, result.left_out, result.remarks, result.frames_read) == ([], {}, [], 16)


@pytest.mark.usefixtures("in_pieces")
def test_tiles_and_windows_leave_no_join(clip, truth, steadied, pieces):
    frames = restore_video(clip, **STEADY).frames
    assert len(pieces) == 4
    assert shimmer(frames).max() < shimmer(clip).mean() / 10
    assert fidelity(frames, truth) > fidelity(steadied.frames, truth) - 0.7


def test_shots_are_restored_apart(clip):
    shots = [clip[:7], clip[7:8, ::-1], 255 - clip[8:]]
    result = restore_video(np.concatenate(shots), **STEADY)
    apart = np.concatenate([restore_video(shot, **STEADY).frames for shot in shots])
    assert np.abs(result.frames.astype(int) - apart).max() <= 1
    assert 8 in result.cuts


def test_ruined_frames_get_an_output_and_spoil_no_other(clip):
    spoilt = clip / np.float32(255)
    valid = restore_video(np.delete(spoilt, [0, 5, 9], 0), **STEADY).frames
    spoilt[0], spoilt[5], spoilt[9] = 0, spoilt[5, ::-1].copy(), np.nan
    result = restore_video(spoilt, **STEADY)
    assert result.left_out == {0: "blank", 5: "unlike the others", 9: "corrupt"}
    assert_array_equal(np.delete(result.frames, [0, 5, 9], 0), valid)
    assert_array_equal(result.frames[[0, 5, 9]], [result.frames[1], spoilt[5], result.frames[8]])


def test_flicker_hot_pixels_and_bars_do_no_harm(clip, steadied):
    gains = 1 + 0.2 * np.tile([1, -1], 7)[:, None, None, None]
    spoilt = np.pad(clip / 400 * gains, [(0, 0), (8, 8), (0, 0), (0, 0)])
    spoilt[:, 12, 3] = 1
    result = restore_video(spoilt, **STEADY)
    assert not result.frames[:, :8].any()
    assert psnr(result.frames[6, 8:-8] * 400 / 255, steadied.frames[6]) > 38
    assert result.remarks == ["Evened out a flickering exposure.", "Mended 1 hot pixel."]


def test_any_form_of_frames_streams_the_same_result(clip, steadied):
    written, calls = [], []
    source = iter(torch.from_numpy(clip).permute(0, 3, 1, 2))
    result = restore_video(source, write=written.append, progress=lambda *call: calls.append(call[1]), **STEADY)
    assert result.frames.shape == (0, 3, 40, 56)
    assert_array_equal(torch.stack(written).permute(0, 2, 3, 1), steadied.frames)
    assert calls == sorted(calls)
    assert calls[-1] == 1


@pytest.mark.usefixtures("in_pieces")
def test_an_interrupted_call_resumes_and_other_work_is_not_reused(clip, pieces, tmp_path):
    plain = restore_video(clip, **STEADY)

    def interrupt(frames):
        if len(pieces) == 7:
            raise KeyboardInterrupt

    pieces.before = interrupt
    with pytest.raises(KeyboardInterrupt):
        restore_video(clip, work=tmp_path, **STEADY)
    del pieces.before
    resumed = restore_video(clip, work=tmp_path, **STEADY)
    assert len(pieces) == 8
    assert_array_equal(resumed.frames, plain.frames)
    assert resumed.tilt_rms == plain.tilt_rms
    assert sum(file.stat().st_size for file in tmp_path.rglob("*.pt")) < 1.4 * clip.nbytes

    other = clip.copy()
    other[-1, 0, 0, 0] ^= 1
    restore_video(other, work=tmp_path, **STEADY)
    assert len(pieces) == 12


@pytest.mark.usefixtures("in_pieces")
def test_a_full_gpu_leads_to_smaller_tiles(clip, truth, steadied, pieces):
    def run_out(frames):
        if max(frames.shape[-2:]) > 32:
            raise torch.OutOfMemoryError

    pieces.before = run_out
    assert fidelity(restore_video(clip, **STEADY).frames, truth) > fidelity(steadied.frames, truth) - 0.7
    assert len(pieces) == 16


def test_the_result_follows_its_supervision(clip):
    def tint(frame):
        return frame[..., None] * np.float32([1, 0.5, 0.2]) / 255

    grey, choice = clip[..., 1], {"frames": slice(2, 8), "roi": (4, 2, 40, 32), "preset": "fast"}
    result = restore_video(grey, supervision=tint, **choice)
    chosen = tint(grey[2:8, 2:34, 4:44])
    assert (result.frames.shape, result.frames.dtype, result.d_over_r0) == (chosen.shape, np.uint8, None)
    np.testing.assert_allclose(result.frames.mean((0, 1, 2)), 255 * chosen.mean((0, 1, 2)), rtol=0.02)
    for given in chosen, iter(tint(grey)):
        assert_array_equal(restore_video(grey, supervision=given, **choice).frames, result.frames)


@pytest.mark.parametrize(
    ("options", "stages"),
    [
        ({"preset": "fast"}, {"steady", "deconvolve"}),
        ({"preset": "fast", "steps": 2}, {"steady", "deconvolve", "fit"}),
        ({"preset": "paper", "steps": 2, **NO_PRIORS}, {"steady", "deconvolve", "fit"}),
        ({"preset": "paper", "steps": 2, "supervision": np.copy, **NO_PRIORS}, {"fit"}),
    ],
)
def test_what_each_preset_runs(clip, options, stages):
    assert restore_video(clip[:3, :24, :24], **options).seconds.keys() & {"steady", "deconvolve", "fit"} == stages


@pytest.mark.parametrize("count", [1, 2, 40])
def test_blank_frames_stay_blank(count):
    assert (restore_video(np.full((count, 16, 16), 77, np.uint8), **STEADY).frames == 77).all()


GREY = np.zeros((3, 20, 24), np.uint8)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([], {}, "at least 1 frame, got 0"),
        (GREY * np.nan, {}, "NaN"),
        (GREY, {"supervision": GREY[:2]}, "supervision is 2 frames of 24 x 20, but the input is 3 frames of 24 x 20"),
        (GREY, {"supervision": GREY[:, :18]}, "is 3 frames of 24 x 18, but the input is 3 frames of 24 x 20"),
        (GREY, {"supervision": np.transpose}, "gives frames of 20 x 24, but the input is 3 frames of 24 x 20"),
        (GREY, {"supervision": GREY, "sharpen": 2}, "sharpen would go unused"),
        (GREY, {"positive": "a sharp photo"}, "the clip prior is off"),
        (GREY, {"weights": "weights"}, "no prior is on"),
        (GREY, {"enhancer": True}, "(?i)esrgan|spandrel"),
        (GREY, {"steps": 0}, "steps must be from 1"),
        (GREY, {"tile": 64}, "tile must be from 128"),
        (GREY, {"bit_depth": 12}, "8 or 16"),
    ],
)
def test_bad_input_is_refused_before_any_work(source, options, message, pieces):
    with pytest.raises(InputError, match=message):
        restore_video(source, **options)
    assert not pieces


@pytest.mark.parametrize("speed", [0, 2])
def test_footage_without_turbulence_is_unharmed(photo, speed):
    calm = np.stack([photo[20:84, 20 + speed * time :][:, :80] for time in range(6)])
    for time, frame in enumerate(calm):
        frame[30:46, 10 + 3 * time :][:, :16] = photo[100:116, 100:116]
    calm = (calm + np.random.default_rng(0).normal(0, 2, calm.shape)).clip(0, 255).astype(np.uint8)
    result = restore_video(calm, preset="fast")
    assert_array_equal(result.frames, calm)
    assert (result.d_over_r0, result.remarks) == (0, ["Found no turbulence to undo, so those frames were passed on."])
    assert psnr(restore_video(calm, preset="fast", d_over_r0=1).frames[2], calm[2]) < 45


def test_repeated_frames_count_once(clip, steadied):
    counts = [2, 1, 5, 2, 2, 2, 2, 1, 1, 3, 2, 2, 2, 2]
    result = restore_video(clip.repeat(counts, 0), **STEADY)
    assert_array_equal(result.frames, steadied.frames.repeat(counts, 0))
    assert (result.d_over_r0, set(result.left_out.values())) == (steadied.d_over_r0, {"repeated"})


def test_a_long_black_pause_stays_black(clip):
    result = restore_video(np.concatenate([clip[:5], 0 * clip[:6], clip[5:10]]), **STEADY)
    assert [frame.any() for frame in result.frames] == [True] * 5 + [False] * 6 + [True] * 5


@pytest.mark.parametrize("kind", ["parallax", "walkers", "swell", "soft lens"])
def test_calm_footage_with_much_real_motion_comes_back_as_it_was(photo, kind):
    count, random = 16, np.random.default_rng(0)
    y, x = np.mgrid[:96, :96].astype(np.float32)
    hand = gaussian_filter1d(random.normal(0, 14, (count, 2)), 2, axis=0).astype(np.float32)
    frames, photo = [], cv2.GaussianBlur(photo, (0, 0), 1.5) if kind == "soft lens" else photo
    for time, (dx, dy) in enumerate(hand):
        if kind == "parallax":  # the lower part is nearer
            dx, dy = dx * (1 + (y / 136) ** 2), dy * (1 + (y / 136) ** 2)
        elif kind == "swell":
            dx, dy = 0, 2 * np.sin(x / 14 + time / 4) * (y / 64 - 0.5).clip(0, 1)
        elif kind == "walkers":
            dx = dy = 0
        frame = cv2.remap(photo, x + 16 + dx, y + 16 + dy, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
        for row, start, speed in [(8, 4, 2), (36, 70, -3), (64, 20, 1)] * (kind == "walkers"):
            left = start + speed * time + round(np.sin(time + row))
            frame[row : row + 26, left : left + 14] = photo[row : row + 26, 60:74][::-1]
        noisy = (frame + random.normal(0, 2, frame.shape)).clip(0, 255).astype(np.uint8)
        frames.append(cv2.imdecode(cv2.imencode(".jpg", noisy, [cv2.IMWRITE_JPEG_QUALITY, 80])[1], cv2.IMREAD_COLOR))
    result = restore_video(np.stack(frames), preset="fast")
    assert_array_equal(result.frames, frames)
    assert result.tilt_rms == 0


def test_air_that_blurs_more_than_it_bends_is_restored(scene):
    frames = simulate(scene, d_over_r0=2, count=12, noise=0.003, tilt=False)
    assert psnr(restore_video(frames, preset="fast").frames[6], scene) > psnr(frames[6], scene) + 2


@pytest.mark.usefixtures("in_pieces")
def test_calm_footage_passes_through_tiles_and_windows(photo):
    calm = np.stack([photo[30:70, 2 * time :][:, :56] for time in range(14)])
    assert_array_equal(restore_video(calm, preset="fast").frames, calm)


@pytest.mark.parametrize(("count", "steadier"), [(6, 5), (20, 20)])
def test_shimmer_behind_a_calm_foreground_goes_and_the_foreground_stays(photo, count, steadier):
    scene = cv2.GaussianBlur(photo, (0, 0), 0.6)
    frames = simulate(scene, d_over_r0=2, count=count, noise=0).astype(float)
    frames[:, 40:] = scene[40:]
    frames = (frames + np.random.default_rng(0).normal(0, 1, frames.shape)).clip(0, 255).astype(np.uint8)
    restored = restore_video(frames, preset="fast").frames
    assert shimmer(restored[:, :32]).mean() < shimmer(frames[:, :32]).mean() / steadier
    assert fidelity(restored[:, 72:], scene[72:]) > 45


def test_a_short_video_is_analysed_once_to_the_same_result(clip, steadied, monkeypatch):
    analyses, real = [], steadying.find_background
    monkeypatch.setattr(steadying, "find_background", lambda *given: analyses.append(1) or real(*given))
    restore_video(clip, **STEADY)
    assert len(analyses) == 1
    monkeypatch.setattr(schedule, "_SHORT", 0)
    assert_array_equal(restore_video(clip, **STEADY).frames, steadied.frames)
    assert len(analyses) == 3


@pytest.mark.parametrize("speed", [17, 20])
def test_a_pan_too_fast_to_follow_is_not_made_worse(speed):
    wide = torch.from_numpy(skimage.data.astronaut()[80:208:2, 100::2, 1]) / 255
    frames = simulate(wide[None], d_over_r0=1, sampling=1, count=7, noise=0.01, device="cpu")
    seen, truth = (
        torch.stack([one[..., speed * time :][..., :64] for time, one in enumerate(each)])
        for each in (frames, wide.expand_as(frames))
    )
    assert (restore_video(seen, preset="fast").frames - truth).square().mean() <= 1.05 * (seen - truth).square().mean()


def test_a_small_thing_in_a_noisy_sky_is_followed():
    sky = torch.zeros(1, 160, 160)
    sky[:, 70:90, 70:90] = 0.8
    frames = simulate(sky, d_over_r0=2, count=6, noise=0.03, device="cpu")
    motion = steadying.analyse_motion(frames, PRESETS["fast"].registration)
    assert not Detection.of(frames, motion, PRESETS["fast"].detection).lost
