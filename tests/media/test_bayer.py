import cv2
import numpy as np
import pytest
import skimage.data

from turbulence.media.bayer import is_mosaic

Y, X = np.mgrid[:128, :128]


def noisy(picture, sigma=2):
    return np.float32(picture + np.random.default_rng(0).normal(0, sigma, picture.shape))


def sensed(rgb):
    return np.choose(Y % 2 + X % 2, np.moveaxis(rgb, -1, 0))


@pytest.mark.parametrize("gains", [(1, 1, 1), (0.6, 1, 0.6), (1, 0.8, 0.5)])
def test_mosaics(photo, gains):
    assert is_mosaic(noisy(sensed(cv2.GaussianBlur(photo, (0, 0), 1) * np.array(gains))))


def test_a_small_planets_mosaic():
    disc = cv2.GaussianBlur(150.0 * (np.hypot(X - 70, Y - 50) < 14), (0, 0), 1.5)
    assert is_mosaic(noisy(10 + sensed(disc[..., None] * [1, 0.9, 0.6]), 4))


@pytest.mark.parametrize(
    "change",
    [
        lambda grey: grey,
        lambda grey: noisy(0 * grey + 5, 30),
        lambda grey: grey * (1 + 0.2 * (Y % 2)),
        lambda grey: grey + 20 * (X % 2),
        lambda grey: grey * (1 + 0.02 * ((X + Y) % 2)),
        lambda grey: skimage.data.grass()[:128, :128],
    ],
    ids=["plain", "noise", "fields", "columns", "uneven gains", "texture"],
)
def test_grey_pictures(photo, change):
    assert not is_mosaic(noisy(change(photo.mean(-1))))
