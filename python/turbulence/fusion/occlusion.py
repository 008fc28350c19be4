"""The occlusion mask of a still scene. It is found on the whole picture, so that every tile makes the same of it."""

import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from turbulence.fusion.outliers import FEWEST, consensus, distrust, outliers
from turbulence.signal.cells import widen
from turbulence.signal.filters import luma, squared_slope

_SHARPER = 0.25  # the share of the local contrast by which a sharp frame may overshoot the scene
_FEW = 3  # cells, or frames


@dataclass(frozen=True)
class OcclusionSettings:
    contested: float = 0.35
    """Where this share of the frames show something else, their median is no longer the scene."""
    faintest: float = 0.05
    """The least contrast of a thing that lingers, as a share of the range. Lower takes in flickering light."""
    slip: float = 4.0
    """How many times its usual distance the air may move the scene. Lower finds slower things, and gusts too."""
    margin: int = 4
    """Cells around such a thing's path. They hold its faint parts, and are not stacked."""


@dataclass(frozen=True)
class Occlusions:
    trust: Tensor | None
    """How far each frame's cells are to be trusted, (T, 1, h, w), or None if wholly."""
    view: int | None = None
    """The frame that shows what lingers, if it looks so far aside that it misses some of its path."""


class _Slip:
    """Tests (T, C, h, w) cells for what no slip of a scene explains, on the scale of how they differ from `scene`."""

    def __init__(self, cells: Tensor, seen: Tensor, scene: Tensor, settings: OcclusionSettings) -> None:
        apart = luma((cells - scene).abs()).where(seen, torch.nan).nanmedian(0).values[0].nan_to_num()
        slope = squared_slope(scene[:, None], 0.5).sqrt().mean(0) + 1e-9
        steep = slope >= slope.square().mean().sqrt() * 0.999
        self._reach = max(math.ceil(settings.slip * float((apart / slope)[steep].median())), 1)
        self._least = settings.faintest + 3 * float(apart.flatten().kthvalue(apart.numel() // 4).values)

    def unexplained(self, cells: Tensor, scene: Tensor) -> Tensor:
        low, high = -widen(-scene, self._reach), widen(scene, self._reach)
        beyond = (cells - high).maximum(low - cells) - _SHARPER * (high - low)
        return beyond.amax(1, keepdim=True) > self._least


def _at_border(cells: Tensor, seen: Tensor, scene: Tensor, slip: _Slip) -> Tensor:
    """The cells of each frame's border that a thing covers, (T, 1, h, w).

    What a place shows both first and last is behind whatever came and went, even if that stayed for most frames.
    """
    first, last = (
        one.take_along_dim(sees.byte().argmax(0, keepdim=True), 0)
        for one, sees in ((cells, seen), (cells.flip(0), seen.flip(0)))
    )
    behind = scene.where(slip.unexplained(first, last), first)
    border = seen & widen(F.pad(~seen, (1, 1, 1, 1), value=True), 2)[..., 1:-1, 1:-1]
    return border & slip.unexplained(cells, behind)


def find_occlusions(cells: Tensor, seen: Tensor, settings: OcclusionSettings) -> Occlusions:
    """From aligned frames' cells (T, C, h, w), and the (T, 1, h, w) mask of those that each frame sees.

    What passes is taken out. What lingers, so that the scene behind it has no clear majority, is shown once: all
    such paths come from one frame. It is near the middle, and holds the thing whole or not at all if any frame does.
    """
    if len(cells) < FEWEST:
        return Occlusions(None)
    scene, usual = consensus(cells, seen)
    hidden, slip = outliers(cells, seen, scene, usual), _Slip(cells, seen, scene, settings)
    other = hidden | (slip.unexplained(cells, scene) & seen)
    contested = other.sum(0) >= (settings.contested * seen.sum(0)).clamp(min=_FEW)
    if contested.sum() < _FEW:
        return Occlusions(distrust(None, hidden))
    from scipy import ndimage

    paths, _ = ndimage.label(ndimage.binary_fill_holes(widen(other.any(0)[0], settings.margin).numpy()))
    path = torch.from_numpy(np.isin(paths, paths[contested[0].numpy()]))
    missed = (path & ~seen).sum((1, 2, 3)) / path.sum()
    off_middle = (torch.arange(len(cells)) - len(cells) // 2).abs() / len(cells)
    cut = (_at_border(cells, seen, scene, slip) & path).sum((1, 2, 3))
    shown = int((missed + off_middle / 2 + cut / (cut.max() + _FEW)).argmin())
    hidden |= path
    hidden[shown] &= ~path
    aside = (path & ~widen(seen[shown], 1)).any()
    return Occlusions(distrust(None, hidden), shown if aside else None)
