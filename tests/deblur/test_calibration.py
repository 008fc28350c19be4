import math

import pytest
import torch

from turbulence import simulate
from turbulence.deblur.calibration import Sample, calibrate, nearest_textbook
from turbulence.fusion.stacking import stack_frames
from turbulence.motion.registration import RegistrationSettings
from turbulence.optics.psf import short_exposure_mtf
from turbulence.optics.resampling import displace
from turbulence.signal.filters import smooth
from turbulence.signal.gamma import to_light
from turbulence.signal.spectra import ring_frequencies
from turbulence.simulation.camera import Camera
from turbulence.simulation.codecs import compress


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
    optics, _ = nearest_textbook(short_exposure_mtf(ring_frequencies() * 1.75, 2.3), **known)
    assert (optics.d_over_r0, optics.sampling) == pytest.approx((2.3, 1.75), abs=1e-5)


def test_copies_of_one_frame_show_no_blur(turbulent):
    assert calibrate([sample_of(turbulent[:1].repeat(4, 1, 1, 1))]).optics.d_over_r0 == 0


@pytest.mark.parametrize(("codec", "quality"), [("h264", 20), ("jpeg", 75)])
def test_a_codec_hardly_changes_the_estimate(turbulent, codec, quality):
    raw, coded = (calibrate([sample_of(one)]) for one in (turbulent, compress(turbulent.clamp(0, 1), codec, quality)))
    torch.testing.assert_close(coded.mtf, raw.mtf, atol=0.12, rtol=0)


def test_the_lens_counts_as_blur_too(scene):
    light = simulate(to_light(scene), d_over_r0=1.5, sampling=1.5, count=16, device="cpu")
    cameras = (Camera(lens=lens, gamma=2.4, shot_noise=0.01, codec="jpeg") for lens in (0, 1))
    footage = (camera.store(camera.develop(light, torch.Generator().manual_seed(0))) for camera in cameras)
    good, soft = (calibrate([sample_of(frames)]).mtf[10] for frames in footage)
    assert soft / good == pytest.approx(math.exp(-2 * (math.pi * 10 / 64) ** 2), abs=0.2)
