import torch
from skimage.metrics import structural_similarity

from turbulence.signal.ssim import ssim_map


def test_the_map_is_scikit_images(scene, turbulent):
    a, b = scene[0, :40, :53].double(), turbulent[0, 0, :40, :53].double()
    _, expected = structural_similarity(
        a.numpy(), b.numpy(), data_range=1, gaussian_weights=True, use_sample_covariance=False, full=True
    )
    torch.testing.assert_close(ssim_map(a, b), torch.from_numpy(expected)[5:-5, 5:-5])


def test_each_picture_of_a_batch_stands_alone():
    a, b = torch.rand(2, 2, 3, 12, 15, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(ssim_map(a, b)[1, 2], ssim_map(a[1, 2], b[1, 2]))
