"""Each tile of a video takes its own view of how much of the camera's motion is tilt. A plain fade would ghost."""

from collections.abc import Sequence

import torch
from torch import Tensor

from turbulence.optics.resampling import displace
from turbulence.signal.filters import Nodes, luma, smooth, squared_slope
from turbulence.tiling.tiles import Tile

_SLACK = 0.02  # an overlap with less than this share of the usual detail has nothing that could ghost


class Seams:
    """Bends each tile to meet those before it, by a warp that dies away over a few times `reach` pixels."""

    def __init__(self, tiles: Sequence[Tile], spacing: int, reach: int, device: torch.device) -> None:
        whole = Nodes((tiles[-1].rows.stop, tiles[-1].columns.stop), spacing)
        self._spacing, self._reach, self._covered = spacing, reach / spacing, torch.zeros(whole.shape, device=device)
        self.tilt: Tensor | None = None  # what has been taken out of the whole frames so far, at their nodes

    def meet(self, tile: Tile, frames: Tensor, tilt: Tensor) -> Tensor:
        """A tile's (T, C, H, W) frames, bent in place. `tilt` is what was taken out of them, at their own nodes."""
        nodes, tilt = Nodes(tile.size, self._spacing), tilt.to(self._covered)
        if self.tilt is None:
            self.tilt = tilt.new_zeros(len(tilt), 2, *self._covered.shape)
        top, left = tile.rows.start // self._spacing, tile.columns.start // self._spacing
        place = Tile(slice(top, top + nodes.shape[0]), slice(left, left + nodes.shape[1]))
        before, covered = place.of(self.tilt), place.of(self._covered)
        if covered.any():
            shared = smooth(covered, 2) ** 8  # without the cut edges of the earlier tiles
            slack = _SLACK * smooth(shared, self._reach).max()
            for index, frame in enumerate(frames):
                picture = frame.to(tilt.device)
                detail = nodes.mean(squared_slope(luma(picture), 1))
                weight = shared * detail / (detail + detail.mean() + 1e-12)
                gap = smooth(weight * (before[index] - tilt[index]), self._reach)
                bend = gap / (smooth(weight, self._reach) + slack)
                frame.copy_(displace(picture[None], nodes.spread(bend)[None])[0])
                before[index].lerp_(tilt[index] + bend, 1 - covered)
        else:
            before.copy_(tilt)
        covered.fill_(1)
        return frames
