import tracemalloc
from dataclasses import astuple

import cv2
import numpy as np
import pytest
import torch
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from turbulence import InputError, evaluate, priors
from turbulence.evaluation import Case, compare, scoring


@pytest.mark.parametrize("border", [0, 8])
def test_video_scores_are_means_of_scikit_images(pan, shimmering, border):
    scores = evaluate(shimmering[:3], truth=pan[:3], border=border)
    a, b = (video[:3, border : 80 - border, border : 96 - border] for video in (pan, shimmering))
    window = {"channel_axis": 2, "gaussian_weights": True, "use_sample_covariance": False}
    assert scores.psnr == pytest.approx(np.mean([*map(peak_signal_noise_ratio, a, b)]), abs=1e-4)
    assert scores.ssim == pytest.approx(np.mean([structural_similarity(a[t], b[t], **window) for t in range(3)]), 1e-4)
    slices = map(peak_signal_noise_ratio, a.swapaxes(0, 1), b.swapaxes(0, 1))
    assert scores.xt_psnr == pytest.approx(np.mean([*slices]), abs=1e-4)


def test_alignment_forgives_one_warp_and_nothing_that_moves(pan):
    steady = np.roll(pan[:4], 1, 1)
    jumping = np.stack([np.roll(frame, (-1) ** t, 0) for t, frame in enumerate(pan[:4])])
    found = compare({"pan": Case({"steady": steady, "jumping": jumping}, truth=pan[:4])}).scores["pan"]
    assert found["steady"].aligned_psnr > found["steady"].psnr + 15
    assert found["jumping"].aligned_psnr < found["jumping"].psnr + 1


def test_e_warp_is_the_flicker_along_real_motion(pan):
    truth = pan[:4] / 300
    flicker = 0.05 * (np.arange(4) % 2)[:, None, None, None]
    assert evaluate(truth + flicker, truth=truth).e_warp == pytest.approx(3 * 0.05**2, rel=0.01)


def test_without_a_truth_a_frozen_blur_does_not_win(pan, shimmering):
    results = {
        "good": pan,
        "frozen": pan[[6] * 12],
        "frozen blur": [cv2.GaussianBlur(shimmering.mean(0) / 255, (0, 0), 3)] * 12,
        "blank": np.zeros_like(pan),
    }
    found = compare({"pan": Case(results, input=shimmering)}).scores["pan"]
    assert [method for method, scores in found.items() if scores.blurred] == ["frozen blur", "blank"]
    assert 2 * found["good"].e_warp < min(found["(input)"].e_warp, found["frozen"].e_warp)
    assert found["good"].input_psnr > max(found["frozen"].input_psnr, found["frozen blur"].input_psnr) + 5
    assert found["good"].psnr is None
    assert [found[method].rank for method in ("good", "frozen blur", "blank")] == [1, None, None]


def test_jitter_is_in_pixels_however_soft_or_dim():
    noise = np.random.default_rng(0).normal(size=(96, 96))
    soft, softer = (cv2.GaussianBlur(noise, (0, 0), sigma) + 0.5 for sigma in (2, 4))
    for picture in (soft, softer, soft / 8):
        jumping = [np.roll(picture, t % 2, 1) for t in range(3)]
        assert evaluate(jumping, input=[soft] * 3).jitter == pytest.approx(1, rel=0.15)


@pytest.mark.parametrize("size", [(16, 16), (16, 300), (300, 16), (21, 90), (40, 700)])
def test_any_size_that_is_let_in_has_a_flow(size):
    picture = np.random.default_rng(0).random(size) / 2
    assert evaluate([picture, picture + 0.1], input=[picture] * 2, border=0).e_warp == pytest.approx(0.03, rel=0.01)


def test_black_bars_and_frames_do_not_swell_psnr(pan, shimmering):
    plain = evaluate(shimmering[:2], truth=pan[:2], border=0)
    faded, truth = (np.pad(video[:2], [(1, 0), (0, 0), (0, 0), (0, 0)]) for video in (shimmering, pan))
    assert evaluate(faded, truth=truth, border=0).psnr == pytest.approx(plain.psnr)
    barred, truth = (np.pad(video[:2], [(0, 0), (9, 9), (0, 0), (0, 0)]) for video in (shimmering, pan))
    assert evaluate(barred, truth=truth, border=0).xt_psnr == pytest.approx(plain.xt_psnr)


def test_the_kind_of_array_changes_nothing(pan, shimmering):
    grey, truth = shimmering[:2, ..., 1], pan[:2, ..., 1]
    expected = evaluate(grey, truth=truth)
    for same in (np.stack([grey] * 3, -1), [*grey.astype(np.uint16) * 257], torch.from_numpy(grey)[:, None] / 255):
        assert astuple(evaluate(same, truth=truth)) == pytest.approx(astuple(expected), abs=1e-4)


def test_dim_footage_gets_the_same_flow(pan, shimmering):
    bright, dim = (evaluate(shimmering[:3] / white, truth=pan[:3] / white).e_warp for white in (255, 255 * 256))
    assert dim * 256**2 == pytest.approx(bright, rel=0.05)


def test_match_takes_out_a_shift_and_an_exposure(photo):
    apart = np.roll(photo, 2, 1) / 400 + 0.2
    assert evaluate(apart, truth=photo).aligned_psnr < 25 < 45 < evaluate(apart, truth=photo, match=True).psnr
    with pytest.raises(InputError, match="can't be matched"):
        evaluate(np.zeros_like(photo), truth=photo, match=True)


def test_lpips_is_the_mean_over_frames(monkeypatch):
    monkeypatch.setattr(priors, "load_lpips", lambda weights, device: lambda a, b: (a - b).mean((1, 2, 3)))
    truth = np.zeros((2, 32, 32))
    assert evaluate(truth + np.array([0.1, 0.3])[:, None, None], truth=truth, lpips=True).lpips == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda x: x[1:], {}, "11 frames of 96 x 80, but the truth is 12 frames of 96 x 80"),
        (lambda x: x[:, 1:], {}, "12 frames of 96 x 79, but the truth is 12 frames of 96 x 80"),
        (lambda x: x[0], {}, "1 frame of 96 x 80, but the truth is 12 frames"),
        (lambda x: x[:0], {}, "at least one frame"),
        (iter, {}, "array or list"),
        (np.float32, {}, "0 as black and 1 as white"),
        (lambda x: [*x[:-1], x[-1] * np.nan], {}, "Frame 11 of the result holds NaN"),
        (lambda x: [*x[:-1], x[-1, 1:]], {}, r"Frame 11 of the result is \(79, 96, 3\)"),
        (np.copy, {"weights": "folder"}, "unused without --lpips"),
        (np.copy, {"border": 33}, "from 0 to 32"),
        (np.copy, {"roi": (90, 0, 20, 20)}, "reaches outside"),
        (np.copy, {"frames": slice(12, 20)}, "must select frames"),
    ],
)
def test_refusals(pan, change, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(change(pan), truth=pan, **options)


@pytest.mark.parametrize("reference", ["truth", "input"])
def test_memory_does_not_grow_with_length(pan, reference, monkeypatch):
    monkeypatch.setattr(scoring, "_ALIGNMENT_FRAMES", (8, 8))

    def peak(count):
        frames = [pan[0, :40, :40]] * count
        tracemalloc.start()
        evaluate(frames, **{reference: frames})
        return (tracemalloc.get_traced_memory()[1], tracemalloc.stop())[0]

    short = peak(16)
    assert peak(48) < 1.2 * short
