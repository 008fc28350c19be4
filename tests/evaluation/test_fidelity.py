import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from turbulence import InputError, simulate
from turbulence.evaluation import align, psnr, ssim


def test_scores_are_scikit_images(photo):
    frame = simulate(photo, d_over_r0=1, noise=0.01)[0]
    assert psnr(frame, photo) == pytest.approx(peak_signal_noise_ratio(photo, frame), abs=1e-3)
    expected = structural_similarity(frame, photo, channel_axis=2, gaussian_weights=True, use_sample_covariance=False)
    assert ssim(frame, photo) == pytest.approx(expected, abs=1e-3)


def test_alignment_forgives_a_shift(photo):
    shifted, inner = np.roll(photo, (2, -1), (0, 1)), np.s_[8:-8, 8:-8]
    assert psnr(shifted[inner], photo[inner]) < 22
    assert psnr(align(shifted, photo)[inner], photo[inner]) > 40


def test_unlike_shapes_are_refused(photo):
    with pytest.raises(InputError, match=r"\(127, 128, 3\), but the truth is \(128, 128, 3\)"):
        psnr(photo[1:], photo)
