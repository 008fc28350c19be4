"""Footage as real cameras deliver it: oversampled, encoded, sharpened and compressed."""

from dataclasses import replace

import pytest
import torch

from turbulence import restore_image, simulate
from turbulence.evaluation import psnr
from turbulence.settings import PRESETS
from turbulence.signal.filters import smooth
from turbulence.signal.gamma import to_light
from turbulence.signal.resizing import resize
from turbulence.simulation.camera import Camera

FAST = PRESETS["fast"]
INNER = (..., slice(8, -8), slice(8, -8))


def filmed(scene, zoom=1, **steps):
    light = simulate(to_light(scene), d_over_r0=3, sampling=1.5, count=16, tilt=False, device="cpu")
    camera = Camera(gamma=2.4, shot_noise=0.01, **steps)
    light = resize(light, [round(zoom * side) for side in scene.shape[-2:]])
    return camera.store(camera.develop(light, torch.Generator().manual_seed(0)))


def gain(frames, scene, **options):
    result = restore_image(frames, preset="fast", **options)
    restored, mean = (resize(one, scene.shape[-2:])[INNER] for one in (result.image, frames.mean(0)))
    assert result.image.shape == frames.shape[1:]
    return psnr(restored, scene[INNER]) - psnr(mean, scene[INNER]), result


@pytest.mark.parametrize(
    "steps", [{}, {"codec": "h264", "quality": 20}, {"sharpen": 0.8, "codec": "jpeg"}, {"zoom": 3, "codec": "hevc"}]
)
def test_a_camera_does_not_stop_the_sharpening(scene, steps):
    assert gain(filmed(scene, **steps), scene)[0] > 3


def test_oversampled_footage_is_restored_at_its_own_scale_and_reported_in_its_own_pixels(scene):
    frames = simulate(scene, d_over_r0=3, sampling=2.5, count=16, noise=0.005, device="cpu")
    enlarged = (255 * resize(frames, (384, 384))).round() / 255
    plain, large = (restore_image(one, preset="fast") for one in (frames, enlarged))
    assert any("times smaller" in remark for remark in large.remarks)
    assert large.tilt_rms == pytest.approx(3 * plain.tilt_rms, rel=0.1)
    assert large.sampling == pytest.approx(3 * plain.sampling, rel=0.25)
    assert (
        psnr(resize(large.image, (128, 128))[INNER], plain.image[INNER])
        > psnr(frames.mean(0)[INNER], plain.image[INNER]) + 8
    )


def test_a_codec_leaves_no_grid(scene):
    image = restore_image(filmed(scene, zoom=4, codec="jpeg", quality=40), preset="fast").image
    steps = image.diff().abs().mean((0, 1))[:-7].view(-1, 8).mean(0)
    assert steps[7] < 1.03 * steps[:7].mean()


def test_one_sharp_part_keeps_the_whole_picture_at_its_own_scale(scene):
    noise = 0.003 * torch.randn(6, 1, 384, 768, generator=torch.Generator().manual_seed(0))
    soft, sharp = resize(smooth(scene, 1.5), (384, 384)), scene.repeat(1, 3, 3)
    remarks = (restore_image(torch.cat([soft, other], 2) + noise, sharpen=0).remarks for other in (soft, sharp))
    assert ["times smaller" in " ".join(said) for said in remarks] == [True, False]


def test_near_things_are_not_sharpened_for_the_far_ones_blur(scene):
    wide = torch.cat([scene, scene.mT, scene.flip(2)], 2)
    strength = smooth(torch.where(torch.arange(384) < 256, 4.0, 0.3).expand(128, -1), 3)
    frames = simulate(wide, d_over_r0=strength, sampling=1.2, count=16, noise=0.003, device="cpu")
    alike = replace(FAST, blur_map=replace(FAST.blur_map, powers=(1.0,)))
    own, one = (
        psnr(restore_image(frames, preset=preset).image[..., 290:], wide[..., 290:]) for preset in (FAST, alike)
    )
    assert own > one + 2


def test_a_small_target_on_an_empty_sky_is_restored_as_well_as_with_a_region(scene):
    radius = torch.hypot(*torch.meshgrid(*[torch.arange(128.0) - 64] * 2, indexing="ij"))
    target = scene * (28 - radius).clamp(0, 1)
    frames = 0.02 + 0.01 * torch.randn(12, 1, 400, 400, generator=torch.Generator().manual_seed(0))
    frames[..., 136:264, 136:264] += simulate(target, d_over_r0=2.5, count=12, device="cpu")
    whole = restore_image(frames, preset="fast").image[..., 136:264, 136:264]
    region = restore_image(frames, preset="fast", roi=(136, 136, 128, 128)).image
    assert psnr(whole, target + 0.02) > psnr(region, target + 0.02) - 1
