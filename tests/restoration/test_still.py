from dataclasses import replace

import numpy as np
import pytest
import torch

from turbulence import InputError, restore_image, simulate
from turbulence.evaluation import align, psnr
from turbulence.settings import PRESETS


def aligned_psnr(picture, truth):
    return psnr(align(picture, truth)[:, 8:-8, 8:-8], truth[:, 8:-8, 8:-8])


@pytest.fixture(scope="module")
def results(turbulent):
    options = {"stack": {"sharpen": 0}, "fast": {"preset": "fast"}, "default": {}}
    return {name: restore_image(turbulent, **option) for name, option in options.items()}


@pytest.fixture(scope="module")
def small(photo):
    """(6, 40, 56, 3) uint8."""
    return simulate(photo[30:70, 40:96], d_over_r0=1.5, count=6, noise=0.004)


def test_each_stage_gains(results, turbulent, scene):
    stack, fast, default = (aligned_psnr(result.image, scene) for result in results.values())
    assert stack > aligned_psnr(turbulent.mean(0), scene) + 0.7
    assert fast > stack + 5
    assert default > fast + 0.1


def test_the_optics_are_found_blind(results):
    assert results["default"].d_over_r0 == pytest.approx(2.5, abs=0.6)
    assert results["default"].sampling == pytest.approx(2, rel=0.3)


def test_brightness_is_the_frames_mean(results, turbulent):
    assert results["default"].image.mean() == pytest.approx(turbulent.mean().item(), abs=0.004)


def test_known_optics_are_used_as_given(results, turbulent, scene):
    right, wrong = (restore_image(turbulent, preset="fast", d_over_r0=d, sampling=2) for d in (2.5, 0.5))
    assert (right.d_over_r0, right.sampling) == (2.5, 2)
    assert aligned_psnr(right.image, scene) > aligned_psnr(wrong.image, scene) + 3


def test_sharpen_scales_what_is_added_to_the_stack(results, turbulent):
    half = restore_image(turbulent, preset="fast", sharpen=0.5).image
    unclipped = (results["fast"].image > 0) & (results["fast"].image < 1)
    torch.testing.assert_close(half[unclipped], ((results["stack"].image + results["fast"].image) / 2)[unclipped])
    assert "deconvolve" not in results["stack"].seconds


def test_the_tilts_are_less_alike_further_apart(results):
    correlation = results["default"].tilt_correlation
    assert correlation.along[0] == pytest.approx(1)
    assert 0.2 < correlation.along[-1] < correlation.along[len(correlation.along) // 2] < 1


@pytest.mark.parametrize(
    ("convert", "back", "tolerance"),
    [
        (lambda x: x.astype(np.uint16) * 257, lambda x: x / 257, 0.6),
        (lambda x: (x.astype(np.uint16) * 257).astype(">u2"), lambda x: x / 257, 0.6),
        (lambda x: x.astype(np.uint16) + 30_000, lambda x: x.astype(float) - 30_000, 1),
        (lambda x: x / 255, lambda x: x * 255, 0.6),
        (lambda x: x * np.float32(40) - 3000, lambda x: (x + 3000) / 40, 0.6),
        (lambda x: x * np.float32(1e-20), lambda x: x / 1e-20, 0.6),
        (lambda x: x[::-1], lambda x: x, 1),
        (lambda x: iter(list(x)), lambda x: x, 0),
        (lambda x: torch.from_numpy(x).permute(0, 3, 1, 2), lambda x: x.permute(1, 2, 0).numpy(), 0),
    ],
)
def test_the_same_frames_in_any_form_give_the_same_picture(small, convert, back, tolerance):
    expected, found = restore_image(small).image, back(restore_image(convert(small)).image)
    assert np.abs(found.clip(0, 255).astype(float) - expected).max() <= tolerance


@pytest.mark.parametrize("channels", [(), (1,)])
def test_grey_keeps_its_shape(small, channels):
    image = restore_image(small[..., 0].reshape(6, 40, 56, *channels), preset="fast").image
    assert (image.shape, image.dtype) == ((40, 56, *channels), np.uint8)


def test_sixteen_bits_keep_what_stacking_gains(small):
    coarse, fine = (restore_image(small, sharpen=0, bit_depth=depth).image for depth in (None, 16))
    assert np.abs(fine / 257 - coarse).max() <= 0.51
    assert (fine % 257 != 0).mean() > 0.9


def test_frames_and_roi_choose_as_slicing_does(small):
    result = restore_image(small, frames=slice(1, 6, 2), roi=(10, 4, 33, 17))
    assert (result.frames_used, result.frames_read) == ([1, 3, 5], 3)
    assert (result.image == restore_image(small[1::2, 4:21, 10:43]).image).all()


@pytest.mark.parametrize("level", [0, 77, 255])
def test_blank_frames_stay_blank(level):
    result = restore_image(np.full((2, 16, 16), level, np.uint8))
    assert (result.image == level).all()
    assert result.d_over_r0 == 0


def test_progress_rises_to_one_through_every_stage(small):
    calls = []
    result = restore_image(small, progress=lambda *call: calls.append(call))
    stages, shares = zip(*calls, strict=True)
    assert list(shares) == sorted(shares)
    assert shares[-1] == 1
    assert list(dict.fromkeys(stages)) == list(result.seconds) == ["read", "register", "calibrate", "deconvolve", "fit"]


def test_the_callers_torch_state_neither_matters_nor_changes(small):
    expected, state = restore_image(small).image, torch.get_rng_state()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode(), torch.autocast("cpu"), torch.device("meta"):
            assert (restore_image(small).image == expected).all()
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.equal(state, torch.get_rng_state())


def test_noise_is_that_of_the_brightness():
    frames = 0.5 + 0.02 * torch.randn(12, 1, 48, 48, generator=torch.Generator().manual_seed(0))
    assert restore_image(frames, sharpen=0).noise == pytest.approx(0.02, rel=0.2)
    assert restore_image(frames.repeat(1, 3, 1, 1), sharpen=0).noise == pytest.approx(0.02 * 3**0.5, rel=0.2)


@pytest.fixture
def brief_paper(monkeypatch):
    paper = replace(PRESETS["paper"].tmfs, steps=4, warm_up_steps=150)
    monkeypatch.setitem(PRESETS, "paper", replace(PRESETS["paper"], tmfs=paper))


@pytest.mark.usefixtures("brief_paper")
def test_paper_starts_from_the_mean_and_takes_the_optics(small):
    result = restore_image(small, preset="paper", sampling=3)
    assert (result.settings.tmfs.optics.d_over_r0, result.settings.tmfs.optics.sampling) == (2, 3)
    assert psnr(result.image, small.mean(0) / 255) > 28


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.usefixtures("brief_paper")
@pytest.mark.parametrize("preset", PRESETS)
def test_a_gpu_gives_the_cpus_picture(small, preset):
    assert psnr(*(restore_image(small, preset=preset, device=device).image for device in ("cuda", "cpu"))) > 38


GREY = np.zeros((3, 20, 24), np.uint8)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (GREY[:1], {}, "at least 2 frames, got 1"),
        ([], {}, "at least 2 frames, got 0"),
        (GREY[0], {}, r"must be NumPy \(T, H, W\[, C\]\)"),
        ("frames/", {}, "an array or an iterable of arrays, got str"),
        ([GREY[0], GREY[0].T], {}, "frame 1 is 20 x 24 grey uint8, but the frames before it are 24 x 20"),
        (GREY.astype(np.int64), {}, "uint8, uint16 or float, got int64"),
        (np.zeros((3, 20, 24, 4)), {}, "grey or RGB"),
        (GREY * np.nan, {}, "every frame is corrupt"),
        (GREY[:, :15], {}, "24 x 15 is too small"),
        (GREY, {"roi": (10, 0, 16, 16)}, "reaches outside the 24 x 20 frames"),
        (GREY, {"frames": slice(None, None, -1)}, "must count forwards"),
        (GREY, {"preset": "best"}, "one of fast, default, paper"),
        (GREY, {"keep": 0}, "keep must be a share above 0"),
        (GREY, {"keep": 50}, "keep must be a share above 0"),
        (GREY, {"tile": 20}, "tile must be from 128"),
        (GREY, {"sharpen": -1}, "sharpen must be from 0 to 4"),
        (GREY, {"d_over_r0": 9}, "D/r0 must be from 0 to 6"),
        (GREY, {"sampling": 0}, "sampling must be from 0.25 to 8"),
        (GREY, {"seed": 10**400}, "seed must be from 0"),
        (GREY, {"bit_depth": 12}, "8 or 16"),
        (GREY, {"device": "abacus"}, "device 'abacus' can't be used"),
    ],
)
def test_bad_input_is_refused_before_any_work(source, options, message):
    stages = set()
    with pytest.raises(InputError, match=message):
        restore_image(source, progress=lambda stage, _: stages.add(stage), **options)
    assert stages <= {"read"}


@pytest.mark.parametrize("side", [16, 17, 24])
def test_the_smallest_frames_are_not_made_worse(scene, side):
    truth = scene[:, 40 : 40 + side, 40 : 40 + side]
    for seed in range(3):
        frames = simulate(truth, d_over_r0=1, sampling=1, count=6, noise=0.003, seed=seed, device="cpu")
        sharp, stack = (restore_image(frames, preset="fast", sharpen=amount).image for amount in (1, 0))
        assert psnr(sharp, truth) > psnr(stack, truth) - 0.5
