"""What crosses a still scene. It is found on the whole picture, so that every tile makes the same of it."""

import numpy as np
import torch
from torch import Tensor

from turbulence.fitting.outliers import FEWEST, consensus, outliers, trust_around, widen

_CONTESTED = 0.4  # where this share of the frames are outliers, their median is no longer the scene


def trust_in(cells: Tensor, seen: Tensor) -> Tensor | None:
    """How far each aligned frame's cells (T, C, h, w) are to be trusted (T, 1, h, w), or None if wholly.

    What passes is taken out. What lingers, so that the scene behind it never has a majority, is shown once, where the
    middle frame has it.
    """
    if len(cells) < FEWEST:
        return None
    scene, usual = consensus(cells, seen)
    hidden = outliers(cells, seen, scene, usual)
    if not hidden.any():
        return None
    contested = hidden.sum(0) >= (_CONTESTED * seen.sum(0)).clamp(min=3)
    trust = trust_around(hidden)
    if not contested.any():
        return trust

    from scipy import ndimage

    paths, _ = ndimage.label(ndimage.binary_fill_holes(widen(hidden.any(0)[0], 3).numpy()))
    lingering = torch.from_numpy(np.isin(paths, paths[contested[0].numpy()]))
    middle = len(cells) // 2
    differs = outliers(cells, seen & seen[middle], cells[middle], usual)
    differs = torch.from_numpy(np.stack([ndimage.binary_fill_holes(one[0]) for one in widen(differs, 1).numpy()]))[
        :, None
    ]
    return trust_around(torch.where(lingering, differs, hidden))
