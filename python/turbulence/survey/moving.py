"""Ruined frames and flicker where the scene may move, so that a frame is judged by its neighbours in time."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from turbulence.survey.glances import Glances
from turbulence.survey.remarks import BLANK, CORRUPT, REPEATED, UNLIKE

_NEIGHBOURS = 7  # so up to three ruined frames may come in a row
_BLOCKS = 12  # along each side
_SECOND = 12.0  # frames; the exposure may change more slowly than this
_BATCH = 64


def _blocks(glances: Glances, positions: Sequence[int]) -> Tensor:
    """The brightness of a few large blocks, which motion changes little: (T, blocks)."""
    batches = (glances.thumbnails[positions[start : start + _BATCH]] for start in range(0, len(positions), _BATCH))
    return torch.cat([F.adaptive_avg_pool2d(batch, _BLOCKS).mean(1).flatten(1) for batch in batches]).double()


def ruined_frames(glances: Glances) -> dict[int, str]:
    """The positions of frames that are unlike those on both sides of them, or only repeat a sound one, and why.

    A cut or a fade is no ruin.
    """
    blocks, ruined = _blocks(glances, range(len(glances))), {}
    for position, frame in enumerate(blocks):
        start = max(min(position - _NEIGHBOURS // 2, len(blocks) - _NEIGHBOURS), 0)
        window = blocks[start : start + _NEIGHBOURS]
        shapes = F.normalize(window - window.mean(1, keepdim=True), eps=1e-30)  # free of the exposure
        distances = (shapes - shapes[position - start]).norm(dim=1)
        steps = shapes.diff(dim=0).norm(dim=1)[~glances.held[start + 1 : start + _NEIGHBOURS]]
        if not glances.intact[position]:
            ruined[position] = CORRUPT
        elif glances.held[position] and ruined.get(position - 1, REPEATED) == REPEATED:
            ruined[position] = REPEATED
        elif len(window) < 3:
            continue
        elif frame.std() < 0.05 * window.std(1).median():
            ruined[position] = BLANK
        elif len(steps) and distances.quantile(0.5) > 3 * steps.median() + 0.3:
            ruined[position] = UNLIKE
    return ruined


def flicker(glances: Glances, positions: Sequence[int]) -> Tensor:
    """What to divide the sound frames of one shot by, so that their exposure changes only slowly: (T,).

    It is all 1 unless the exposure explains much of how each frame differs from the last.
    """
    blocks = _blocks(glances, positions)
    steady = torch.ones(len(blocks))
    if len(blocks) < 3 or blocks.min() < 0 or not blocks.any(1).all():
        return steady
    before, after = blocks[:-1], blocks[1:]
    lit = before >= before.mean(1, keepdim=True) / 2
    ratios = torch.where(lit, after / before, torch.nan).nanmedian(1).values.clamp(0.1, 10)
    if not (after / ratios[:, None] - before).abs().mean() < 0.7 * (after - before).abs().mean():
        return steady
    from scipy.ndimage import gaussian_filter1d

    level, time = F.pad(ratios.log().cumsum(0), (1, 0)), torch.arange(len(blocks)) - (len(blocks) - 1) / 2
    level = level - time * (level * time).sum() / time.square().sum()  # a fade stays
    gains = level.exp()
    return (gains / torch.from_numpy(gaussian_filter1d(gains.numpy(), _SECOND))).float()
