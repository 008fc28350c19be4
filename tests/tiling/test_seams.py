import torch

from turbulence.optics.resampling import displace
from turbulence.signal.filters import Nodes, smooth
from turbulence.tiling.seams import Seams
from turbulence.tiling.tiles import TileSettings, split, stitch

SETTINGS = TileSettings(size=160, overlap=48)


def joined(scene, shifts):
    """Four tiles, from each of which another shift was taken out, with and without meeting. Then the tilt of all."""
    tiles = split(scene.shape[-2:], SETTINGS)
    pieces = [
        tile.of(displace(scene, shift.expand(-1, -1, *scene.shape[-2:])))
        for tile, shift in zip(tiles, shifts, strict=True)
    ]
    plain, seams = stitch(tiles, pieces, SETTINGS), Seams(tiles, 4, SETTINGS.overlap, torch.device("cpu"))
    tilts = [shift.expand(-1, -1, *Nodes(tile.size, 4).shape) for tile, shift in zip(tiles, shifts, strict=True)]
    return stitch(tiles, map(seams.meet, tiles, pieces, tilts), SETTINGS), plain, seams.tilt


def contrast(frames):
    """Its square, along the two seams."""
    squares = (frames - 0.5).square()
    return (squares[..., 121:130, :].mean() + squares[..., 127:136].mean()) / 2


def test_tiles_that_disagree_about_the_camera_do_not_ghost():
    generator = torch.Generator().manual_seed(0)
    scene = smooth(torch.rand(1, 1, 251, 262, generator=generator), 1)
    met, plain, _ = joined(scene, 1.5 * torch.randn(4, 3, 2, 1, 1, generator=generator))
    assert contrast(plain) < 0.75 * contrast(scene)
    assert contrast(met) > 0.9 * contrast(scene)


def test_tiles_that_agree_stay_as_they_are():
    scene = smooth(torch.rand(1, 1, 251, 262, generator=torch.Generator().manual_seed(0)), 1)
    met, plain, tilt = joined(scene, torch.full((4, 1, 2, 1, 1), 2.0))
    torch.testing.assert_close(met, plain, atol=1e-3, rtol=0)
    torch.testing.assert_close(tilt[..., :-1, :-1], torch.full_like(tilt[..., :-1, :-1], 2), atol=2e-3, rtol=0)
