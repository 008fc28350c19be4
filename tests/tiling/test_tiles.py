import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from turbulence.tiling.tiles import TileSettings, split, stitch

TILES = TileSettings(size=48, overlap=12)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.integers(1, 200), st.integers(1, 200))
def test_pieces_of_a_picture_stitch_back_into_it(height, width):
    picture = torch.rand(2, height, width, generator=torch.Generator().manual_seed(0))
    tiles = split((height, width), TILES)
    pieces = [tile.of(picture) for tile in tiles]
    assert max(max(piece.shape[1:]) for piece in pieces) <= TILES.size
    torch.testing.assert_close(stitch(tiles, pieces, TILES), picture)


def test_a_tiles_cut_edge_is_left_out():
    tiles = split((10, 80), TILES)
    left, right = (torch.zeros_like(tile.of(torch.zeros(1, 10, 80))) for tile in tiles)
    left[..., -3:] = right[..., :3] = 1
    assert stitch(tiles, [left, right], TILES).max() < 1e-6
