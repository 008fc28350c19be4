"""Each fault of the footage, against the same frames without it, in plain PSNR."""

import cv2
import numpy as np
import pytest
import skimage.data
import torch
import torch.nn.functional as F

from turbulence import restore_image, simulate
from turbulence.evaluation import psnr
from turbulence.signal.filters import smooth

SIDE, MARGIN, COUNT = 128, 32, 20
LOSS = 0.7  # dB


def cut(pictures, x=0, y=0):
    return pictures[..., MARGIN + y : MARGIN + y + SIDE, MARGIN + x : MARGIN + x + SIDE].clone()


def restore(frames, **options):
    return restore_image((frames.clamp(0, 1) * 255).round() / 255, **{"preset": "fast", **options})


def score(result, truth):
    return psnr(result.image[:, 8:-8, 8:-8], truth[:, 8:-8, 8:-8])


def draw(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module", params=[("camera", 2), ("astronaut", 1)], ids=lambda case: case[0])
def case(request):
    """A truth, its frames with a margin, and their score."""
    name, d_over_r0 = request.param
    photo = cv2.resize(getattr(skimage.data, name)(), (SIDE + 2 * MARGIN,) * 2, interpolation=cv2.INTER_AREA)
    scene = torch.from_numpy(np.atleast_3d(photo)).permute(2, 0, 1) / 255
    frames = simulate(scene, d_over_r0=d_over_r0, count=COUNT, noise=0.005, device="cpu")
    return cut(scene), frames, score(restore(cut(frames)), cut(scene))


def filmed(frames, path):
    return torch.stack([cut(frame, x, y) for frame, (x, y) in zip(frames, path.tolist(), strict=True)])


def shake(frames, rms):
    half = (rms * torch.randn(COUNT // 2, 2, generator=torch.Generator().manual_seed(0))).round().long()
    return filmed(frames, torch.cat([half, -half]).clamp(-MARGIN, MARGIN))


def hot(frames, side, value, channels=slice(None)):
    frames = cut(frames)
    for y, x in (draw(25, 2) * (SIDE - side)).long().tolist():
        frames[:, channels, y : y + side, x : x + side] = value
    return frames


def occluded(frames, side, speed):
    frames, thing = cut(frames), torch.from_numpy(skimage.data.chelsea()[100 : 100 + side, 150 : 150 + side, 1]) / 255
    for index, frame in enumerate(frames):
        left = (SIDE - side) // 2 + (index - COUNT // 2) * speed
        start, stop = max(left, 0), min(left + side, SIDE)
        if start < stop:
            frame[:, 50 : 50 + side, start:stop] = thing[:, start - left : stop - left]
    return frames


SWING = torch.sin(2 * torch.pi * torch.arange(COUNT) * 7 / COUNT).view(-1, 1, 1, 1)
FAULTS = {
    "shake of 9": (lambda frames: shake(frames, 9), "Followed the camera"),
    "shake of 4": (lambda frames: shake(frames, 4), "Followed the camera"),
    "drift": (lambda frames: filmed(frames, torch.arange(-19, 20, 2)[:, None] * torch.tensor([1, 0])), "the camera"),
    "flicker of 30%": (lambda frames: cut(frames) * (1 + 0.3 * SWING), "Evened out the exposure"),
    "fade": (lambda frames: cut(frames) * torch.linspace(0.7, 1.3, COUNT).view(-1, 1, 1, 1), "Evened out"),
    "wandering black level": (lambda frames: cut(frames) + 0.03 * SWING, "Evened out the exposure"),
    "hot pixels": (lambda frames: hot(frames, 1, 1), "hot or dead pixels"),
    "hot in one colour": (lambda frames: hot(frames, 1, 1, 0), "hot or dead pixels"),
    "dead pixels": (lambda frames: hot(frames, 1, 0), "hot or dead pixels"),
    "repeated frames": (lambda frames: cut(frames)[[0, 0, 0, 0, *range(COUNT), 5]], "5 frames as repeated"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_costs_little_and_is_told_of(case, name):
    (truth, frames, clean), (fault, remark) = case, FAULTS[name]
    result = restore(fault(frames))
    assert score(result, truth) > clean - LOSS
    assert any(remark in each for each in result.remarks)


def test_ruined_frames_change_nothing(case):
    truth, frames = case[0], cut(case[1])
    expected = score(restore(frames[[index for index in range(COUNT) if index not in (0, 11)]]), truth)
    blocks, torn = frames[0].clone(), frames[11].clone()
    blocks[:, 32:64, 48:96] = draw(4, 6).repeat_interleave(8, 0).repeat_interleave(8, 1)
    torn[:, 70:] = torn[:, 70:].roll(25, 2)
    for frames[0], frames[11] in [(0, draw(SIDE, SIDE)), (blocks, torn)]:
        result = restore(frames)
        assert list(result.left_out) == [0, 11]
        assert score(result, truth) == pytest.approx(expected, abs=0.1)


def test_what_passes_is_taken_out(case):
    """Fewer frames show the scene behind it, so a little is lost for good."""
    truth, frames, clean = case
    result = restore(occluded(frames, 24, 10))
    assert score(result, truth) > clean - 1.2
    assert "the scene was hidden" in result.remarks[-1]


def test_what_lingers_is_shown_once_and_whole(case):
    frames = occluded(case[1], 40, 2)
    image, body = restore(frames, preset="default", sharpen=0.2).image, (..., slice(52, 88), slice(46, 82))
    error, ghost = (
        (smooth(one, 2) - smooth(frames[COUNT // 2], 2))[body].abs().mean() for one in (image, frames.mean(0))
    )
    assert error < ghost / 2.5


@pytest.mark.parametrize(("start", "speed", "rms"), [(10, 3, 0), (-20, 6, 6), (-20, 8, 6), (30, 7, 0)])
def test_a_large_plain_thing_is_shown_whole_or_not_at_all(case, start, speed, rms):
    frames = case[1].mean(1, keepdim=True).repeat(1, 3, 1, 1)
    for index, frame in enumerate(frames):
        frame[:, 80:116, MARGIN + start + index * speed :][..., :60] = torch.tensor([0.6, 0.3, 0.3])[:, None, None]
    red, green, _ = restore(shake(frames, rms), sharpen=0).image
    share = (red - green) / 0.3
    trace = 2e-3 * COUNT  # a frame that is not trusted still counts a thousandth
    assert share.max() < trace or share.sum() == pytest.approx(36 * 60, rel=0.05)
    assert ((share > 0.2) & (share < 0.8)).sum() < 1.5 * 2 * (36 + 60)  # its outline


def test_the_view_keeps_a_drifting_planet_whole():
    radius = torch.hypot(*torch.meshgrid(*[torch.arange(64.0) - 32] * 2, indexing="ij"))
    planets = simulate(0.7 * (radius < 14)[None], d_over_r0=2, count=16, device="cpu")
    lefts = [22, 24, 26, 28, *range(42, 54)]
    frames = torch.stack([F.pad(planet, (left, 64))[..., :80] for planet, left in zip(planets, lefts, strict=True)])
    image = restore(frames + 0.02 * draw(*frames.shape), sharpen=0).image[0]
    assert (image > 0.35).sum() == pytest.approx(int((radius < 14).sum()), rel=0.08)
    assert image[:, -1].max() < 0.1


def test_thermal_data_in_a_narrow_range_is_as_good(case):
    truth, frames, clean = case
    counts = (cut(frames) * 255).round() + 29_000
    counts[..., 40, 40], counts[..., 90, 20] = 0, 65535
    image = (restore_image(counts.to(torch.uint16), preset="fast").image.float() - 29_000) / 255
    assert psnr(image.clamp(0, 1)[:, 8:-8, 8:-8], truth[:, 8:-8, 8:-8]) > clean - 0.2


@pytest.mark.parametrize("noise", [0, 0.003, 0.02])
def test_footage_without_turbulence_comes_back_unharmed(scene, noise):
    frames = scene + noise * torch.randn(8, *scene.shape, generator=torch.Generator().manual_seed(0))
    result = restore_image(frames, preset="fast")
    assert (result.image - scene).square().mean().sqrt() < 1.1 * noise / 8**0.5 + 1e-5
    assert result.d_over_r0 == 0
    assert "no turbulence" in result.remarks[-1]


def test_a_bright_disc_on_a_black_sky_has_no_rings(scene):
    radius = torch.hypot(*torch.meshgrid(*[torch.arange(128.0) - 64] * 2, indexing="ij"))
    planet = (0.5 + 0.3 * scene) * (radius < 36)
    image = restore(simulate(planet, d_over_r0=2, count=16, noise=0.003, device="cpu")).image[0]
    assert image[radius > 40].max() < 0.03
    assert (image - planet[0])[(radius > 29) & (radius < 33)].mean().abs() < 0.03


def test_a_saturated_lamp_has_no_dark_ring(scene):
    lit = 0.3 + 0.2 * scene
    lit[:, 56:72, 56:72] = 5
    image = restore(simulate(lit, d_over_r0=2, count=16, noise=0.003, device="cpu")).image
    assert image[:, 58:70, 58:70].min() > 0.95
    assert (image - lit.clamp(max=1))[:, 44:84, 44:84].min() > -0.12


def test_letterbox_bars_change_nothing(turbulent):
    bars = (5, 0, 12, 14)
    assert psnr(restore(F.pad(turbulent, bars)).image, F.pad(restore(turbulent).image, bars)) > 55
