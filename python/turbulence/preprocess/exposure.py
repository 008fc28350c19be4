"""Changes of exposure: each frame's gain and offset for a still, and the flicker of a video."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from turbulence.preprocess.frame_statistics import FrameStatistics
from turbulence.preprocess.key_frame import KeyFrameMatch

_EXPLAINED = 0.7  # a change of exposure must leave no more than this share of how the frames differ
_SECOND = 12.0  # frames; the exposure may change more slowly than this


def exposures(match: KeyFrameMatch) -> tuple[Tensor, Tensor]:
    """Each frame's gain and offset (T, C) from the key's exposure, by the simplest account of how they differ."""
    as_shot, with_gain, with_offset = match.errors.square().mean(0).sqrt()
    gain, offset = match.mean / match.key_mean, torch.zeros_like(match.mean)
    if not ((gain > 0) & gain.isfinite()).all():
        with_gain = as_shot
    if with_offset < _EXPLAINED * min(as_shot, with_gain):
        gain = match.contrast[:, None].expand_as(offset)
        offset = match.mean - gain * match.key_mean
    elif not with_gain < _EXPLAINED * as_shot:
        gain = torch.ones_like(offset)
    return gain, offset


def flicker(statistics: FrameStatistics, positions: Sequence[int]) -> Tensor:
    """What to divide the valid frames of one shot by, so that their exposure changes only slowly: (T,).

    It is all 1 unless the exposure explains much of how each frame differs from the last.
    """
    blocks = statistics.blocks(positions)
    steady = torch.ones(len(blocks))
    if len(blocks) < 3 or blocks.min() < 0 or not blocks.any(1).all():
        return steady
    before, after = blocks[:-1], blocks[1:]
    lit = before >= before.mean(1, keepdim=True) / 2
    ratios = torch.where(lit, after / before, torch.nan).nanmedian(1).values.clamp(0.1, 10)
    if not (after / ratios[:, None] - before).abs().mean() < _EXPLAINED * (after - before).abs().mean():
        return steady
    from scipy.ndimage import gaussian_filter1d

    level, time = F.pad(ratios.log().cumsum(0), (1, 0)), torch.arange(len(blocks)) - (len(blocks) - 1) / 2
    level = level - time * (level * time).sum() / time.square().sum()  # a fade stays
    gains = level.exp()
    return (gains / torch.from_numpy(gaussian_filter1d(gains.numpy(), _SECOND))).float()
