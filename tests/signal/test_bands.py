import pytest
import torch

from turbulence.signal.bands import Band


@pytest.mark.parametrize("shape", [(1, 1), (20, 20), (97, 97), (301, 76), (76, 301), (544, 35)])
def test_blocks_give_the_whole_product(shape):
    generator = torch.Generator().manual_seed(0)
    rows, columns = (torch.linspace(0, max(shape), length) for length in shape)
    matrix = torch.rand(shape, generator=generator) * ((rows[:, None] - columns).abs() < 20)
    band, pictures = Band(matrix, torch.device("cpu")), torch.rand(2, 3, shape[1], 5, generator=generator)
    torch.testing.assert_close(band.down(pictures), matrix @ pictures)
    torch.testing.assert_close(band.across(pictures.mT), pictures.mT @ matrix.T)
