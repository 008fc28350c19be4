import cv2
import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from turbulence import InputError
from turbulence.evaluation import align, psnr, sharpness, ssim


@pytest.mark.parametrize("size", [(128, 128), (11, 40), (150, 1100)])
def test_scores_are_scikit_images(photo, size):
    truth = cv2.resize(photo, size[::-1])
    frame = (cv2.blur(truth, (3, 3)) + np.random.default_rng(0).normal(0, 5, truth.shape)).clip(0, 255).astype(np.uint8)
    assert psnr(frame, truth) == pytest.approx(peak_signal_noise_ratio(truth, frame), abs=1e-4)
    expected = structural_similarity(frame, truth, channel_axis=2, gaussian_weights=True, use_sample_covariance=False)
    assert ssim(frame, truth) == pytest.approx(expected, abs=1e-4)


def test_alignment_forgives_a_shift(photo):
    shifted, inner = np.roll(photo, (2, -1), (0, 1)), np.s_[8:-8, 8:-8]
    assert psnr(shifted[inner], photo[inner]) < 22
    assert psnr(align(shifted, photo)[inner], photo[inner]) > 40


def test_sharpness_follows_blur_and_not_contrast(photo):
    assert sharpness(photo / 1000 + 0.3) == pytest.approx(sharpness(photo), rel=1e-3)
    assert sharpness(cv2.GaussianBlur(photo, (0, 0), 1)) < 0.9 * sharpness(photo)
    assert sharpness(np.zeros_like(photo)) == 0


def test_unlike_shapes_are_refused(photo):
    with pytest.raises(InputError, match=r"\(127, 128, 3\), but the truth is \(128, 128, 3\)"):
        psnr(photo[1:], photo)
