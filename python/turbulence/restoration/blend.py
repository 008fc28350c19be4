"""The last stage: the tiles fade into one picture, which goes back on the footage's scale and gets its overlays."""

from torch import Tensor

from turbulence.restoration.pieces import RestoredPieces
from turbulence.restoration.prepare import PreparedFrames
from turbulence.signal.resizing import resize
from turbulence.tiling.tiles import stitch


def blend(frames: PreparedFrames, pieces: RestoredPieces) -> Tensor:
    """A whole (C, H, W) frame, with 1 as white."""
    still = frames.still
    picture = still.tone.undo(resize(stitch(pieces.tiles, pieces.pictures, pieces.tiling), still.sensor.size))
    if not still.sensor.passes_on:
        return picture
    return still.sensor.put_back(picture, still.middle(), margin=not still.sees_behind_overlays)
