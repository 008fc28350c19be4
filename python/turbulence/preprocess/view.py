"""Which of the camera's views a still shows: the mean one, unless that cuts a target that some frames hold whole."""

import torch
from torch import Tensor

from turbulence.preprocess.frame_statistics import FrameStatistics
from turbulence.signal.filters import luma, smooth

_SKY = 0.1  # the share of the target's contrast under which a cell is empty sky
_MARGIN = 8  # pixels of sky to leave around it
_PROBES = 64  # frames


def _target(thumbnail: Tensor) -> Tensor:
    """The first and last column and row (2, 2) of what stands out from the sky, in cells. NaN if it meets a border."""
    grey = smooth(luma(thumbnail), 0.7)[0]
    apart = (grey - torch.cat([grey[0], grey[-1], grey[:, 0], grey[:, -1]]).median()).abs()
    cells = (apart >= _SKY * apart.max()).nonzero().flip(1)
    box = torch.stack(cells.aminmax(dim=0)).float()
    inside = (box[0] > 0).all() and (box[1] < torch.tensor(grey.shape[::-1]) - 1).all()
    return box if inside else box * torch.nan


def views_with_target(statistics: FrameStatistics, valid: list[int], shift: Tensor) -> Tensor:
    """The least and the greatest shift (2, 2) of a view that holds the whole target, given each frame's (T, 2).

    They are infinite where there is no lone target. No margin is asked for that no frame has.
    """
    probes = valid[:: len(valid) // _PROBES + 1]
    thumbnails = statistics.thumbnails[probes]
    boxes = torch.stack(list(map(_target, thumbnails)))
    whole = boxes[:, 0, 0].isfinite()
    if not whole.any():
        return torch.tensor([[-torch.inf], [torch.inf]]).expand(2, 2)
    own, boxes = shift[probes][whole], boxes[whole] * statistics.cell
    last = (torch.tensor(thumbnails.shape[:1:-1]) - 1) * statistics.cell
    least = (own - boxes[:, 0] + _MARGIN).median(0).values.minimum(own.amax(0))
    greatest = (own + last - boxes[:, 1] - _MARGIN).median(0).values.maximum(own.amin(0))
    return torch.stack([least, greatest])
