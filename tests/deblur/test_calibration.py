from dataclasses import replace

import cv2
import numpy as np
import pytest
import skimage.data
import torch

from turbulence import simulate
from turbulence.deblur.calibration import Sample, calibrate, nearest_textbook
from turbulence.deblur.noise_whiteness import noise_whiteness
from turbulence.fusion.stacking import stack_frames
from turbulence.motion.registration import RegistrationSettings
from turbulence.optics.psf import short_exposure_mtf
from turbulence.optics.resampling import displace
from turbulence.signal.filters import smooth
from turbulence.signal.spectra import ring_frequencies


def sample_of(frames):
    return Sample.of(frames, *stack_frames(frames, RegistrationSettings()))


@pytest.mark.parametrize(("d_over_r0", "sampling"), [(1.5, 3), (2.5, 1.5), (3.5, 2.5)])
def test_the_blur_is_found_from_the_frames(scene, d_over_r0, sampling):
    frames = simulate(scene, d_over_r0=d_over_r0, sampling=sampling, count=16, noise=0.004, device="cpu")
    expected = short_exposure_mtf(ring_frequencies() * sampling, d_over_r0)
    error = calibrate([sample_of(frames)]).mtf - expected
    assert error.min() > -0.08  # claiming too much blur rings
    assert error.max() < 0.2  # so the estimator leans to too little


def test_tilt_alone_is_not_taken_for_blur(scene):
    tilt = smooth(torch.randn(16, 2, 128, 128, generator=torch.Generator().manual_seed(0)), 12)
    frames = displace(smooth(scene, 0.6)[None], 2 * tilt / tilt.std())
    assert calibrate([sample_of(frames)]).mtf[10] > 0.85


def test_a_tile_of_empty_sky_has_no_say(turbulent):
    sky = 0.01 * torch.randn(turbulent.shape, generator=torch.Generator().manual_seed(0))
    alone, both = calibrate([sample_of(turbulent)]), calibrate([sample_of(turbulent), sample_of(sky)])
    torch.testing.assert_close(both.mtf, alone.mtf, atol=5e-3, rtol=0)


@pytest.mark.parametrize("known", [{}, {"d_over_r0": 2.3}, {"sampling": 1.75}])
def test_one_known_value_gives_the_other(known):
    optics = nearest_textbook(short_exposure_mtf(ring_frequencies() * 1.75, 2.3), **known).optics
    assert (optics.d_over_r0, optics.sampling) == pytest.approx((2.3, 1.75), abs=1e-5)


@pytest.mark.parametrize("noise", [0, 0.005])
@pytest.mark.parametrize("d_over_r0", [1, 3])
def test_shimmer_is_not_taken_for_processing(scene, d_over_r0, noise):
    detail_everywhere = torch.from_numpy(skimage.data.grass()[None, :96, :96]) / 255
    for picture in scene, detail_everywhere:
        assert noise_whiteness(simulate(picture, d_over_r0=d_over_r0, count=12, noise=noise, device="cpu")) == 1


def test_fine_detail_in_weak_air_is_not_taken_for_processing():
    grass = torch.from_numpy(skimage.data.grass()[None, :96, :96]) / 255
    assert noise_whiteness(simulate(grass, d_over_r0=0.5, sampling=1.3, count=8, noise=0.004, device="cpu")) == 1


def test_what_a_pan_brings_into_view_is_not_taken_for_processing():
    grass = torch.from_numpy(skimage.data.grass()[None, :112, :160]) / 255
    frames = simulate(grass, d_over_r0=2, count=8, noise=0.005, device="cpu")
    pan = torch.stack([frame[:, 2 * time :, 7 * time :][:, :96, :96] for time, frame in enumerate(frames)])
    assert noise_whiteness(pan, -torch.arange(8.0)[:, None] * torch.tensor([7, 2])) == 1


def test_copies_of_one_frame_show_no_blur(turbulent):
    assert calibrate([sample_of(turbulent[:1].repeat(4, 1, 1, 1))]).optics.d_over_r0 == 0


def test_compressed_footage_is_sharpened_less(turbulent):
    levels = (turbulent[:, 0].clamp(0, 1) * 255).byte().numpy()
    jpegs = [cv2.imdecode(cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 85])[1], 0) for frame in levels]
    raw = sample_of(turbulent)
    assert (raw.noise_whiteness, noise_whiteness(torch.from_numpy(np.stack(jpegs))[:, None] / 255)) == (1, 0)
    assert (calibrate([replace(raw, noise_whiteness=0)]).mtf[1:30] > calibrate([raw]).mtf[1:30]).all()
