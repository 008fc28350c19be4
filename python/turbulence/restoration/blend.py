"""The last stage: the tiles fade into one picture, which goes back on the footage's scale and between its bars."""

from torch import Tensor

from turbulence.pixels import as_float
from turbulence.restoration.pieces import RestoredPieces
from turbulence.restoration.prepare import PreparedFrames
from turbulence.tiling.tiles import Tile, stitch


def blend(frames: PreparedFrames, pieces: RestoredPieces) -> Tensor:
    """A whole (C, H, W) frame, with 1 as white."""
    sensor, picture = frames.still.sensor, stitch(pieces.tiles, pieces.pictures, pieces.tiling)
    whole = as_float(sensor.example).to(picture.device, copy=True)
    Tile(*sensor.area).of(whole).copy_(frames.still.tone.undo(picture))
    return whole
