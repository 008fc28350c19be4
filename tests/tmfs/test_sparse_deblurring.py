import pytest
import torch

from turbulence.evaluation import psnr
from turbulence.signal.filters import smooth
from turbulence.tmfs.sparse_deblurring import SparseSettings, deblur, estimate_kernel


@pytest.fixture(scope="module")
def tiles():
    levels = torch.rand(1, 5, 4, generator=torch.Generator().manual_seed(0))
    return levels.repeat_interleave(11, 1).repeat_interleave(13, 2)


@pytest.mark.parametrize("sigma", [0.8, 1.3])
def test_the_kernel_is_found(tiles, sigma):
    kernel = estimate_kernel(smooth(tiles, sigma), SparseSettings())
    assert kernel.sum() == pytest.approx(1)
    assert kernel[0, 0] == pytest.approx(1 / (2 * torch.pi * sigma**2), rel=0.25)


def test_a_sharp_picture_is_left_nearly_alone(tiles):
    assert psnr(deblur(tiles, SparseSettings()), tiles) > 40


def test_a_photograph_gains(scene):
    truth = scene[:, 20:84, 30:95]
    blurred = smooth(truth, 1.2)
    assert psnr(deblur(blurred, SparseSettings()), truth) > psnr(blurred, truth) + 2


def test_a_blank_picture_stays_blank():
    blank = torch.full((3, 9, 6), 0.4)
    torch.testing.assert_close(deblur(blank, SparseSettings()), blank)
