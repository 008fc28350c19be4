"""The occlusion mask of a still scene. It is found on the whole picture, so that every tile makes the same of it."""

import numpy as np
import torch
from torch import Tensor

from turbulence.fusion.outliers import FEWEST, consensus, distrust, outliers
from turbulence.signal.cells import widen

_CONTESTED = 0.35  # where this share of the frames are outliers, their median is no longer the scene
_MARGIN = 4  # cells around its path


def occlusion_mask(cells: Tensor, seen: Tensor) -> Tensor | None:
    """How far each aligned frame's cells (T, C, h, w) are to be trusted (T, 1, h, w), or None if wholly.

    What passes is taken out. What lingers, so that the scene behind it never has a majority, is shown once: its whole
    path comes from one frame.
    """
    if len(cells) < FEWEST:
        return None
    scene, usual = consensus(cells, seen)
    hidden = outliers(cells, seen, scene, usual)
    contested = hidden.sum(0) >= (_CONTESTED * seen.sum(0)).clamp(min=3)
    if contested.any():
        from scipy import ndimage

        paths, _ = ndimage.label(ndimage.binary_fill_holes(widen(hidden.any(0)[0], _MARGIN).numpy()))
        for path in np.unique(paths[contested[0].numpy()]):
            inside = torch.from_numpy(paths == path)
            # The frame nearest the middle, of those that see the most of it.
            off_middle = (torch.arange(len(cells)) - len(cells) // 2).abs() / len(cells)
            shown = ((seen & inside).sum((1, 2, 3)) / inside.sum() - 0.1 * off_middle).argmax()
            hidden |= inside
            hidden[shown] &= ~inside
    return distrust(None, hidden)
