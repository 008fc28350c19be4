"""Captions and logos, which never passed through the air. Sharpening them would only ring."""

import torch.nn.functional as F
from torch import Tensor

from turbulence.signal.filters import Nodes, luma, smooth, squared_slope

_SPACING = 4
_STILLEST = 0.1  # pixels rms that an overlay's edges may seem to move, and at most a quarter of what the scene's do
_REACH = 3  # nodes; how far a deconvolution rings


def overlays(frames: Tensor) -> Tensor:
    """(1, H, W): 1 near strong edges that hold still in (T, C, H, W) frames while the rest shimmers."""
    grey, nodes = luma(frames), Nodes(frames.shape[-2:], _SPACING)
    detail = nodes.mean(squared_slope(grey[:: 1 + len(grey) // 4], 0.5).mean(0, keepdim=True)) + 1e-12
    motion = (nodes.mean((grey - grey.mean(0)).square_().mean(0)) / detail).sqrt()
    scene = detail >= detail.median()
    limit = (motion[scene].median() / 4).clamp(max=_STILLEST)
    found = ((motion < limit) & (detail > 4 * detail[scene].median())).float()
    found = (smooth(found, 1.5) > 0.35).float()  # a few places hold still by chance
    return nodes.spread(smooth(F.max_pool2d(found, 2 * _REACH + 1, 1, _REACH), 1))
