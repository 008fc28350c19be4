"""Pixels that are stuck bright or dark. Left in, they would pass for proof that there is no blur.

A defect holds still. A star or a lamp moves with the air, or blinks, and the lens has spread its light.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from turbulence.preprocess.stillness import Stillness

_REACH = 3
_Y, _X = torch.cartesian_prod(*[torch.arange(-_REACH, _REACH + 1)] * 2).T
_RING = torch.maximum(_Y.abs(), _X.abs())
_MOST = 0.01  # the share of the pixels that may be stuck
_CLUSTER = 4  # pixels
HALO = 0.1  # the least share of a point's height that a lens puts in the next pixel
TWINKLE = 0.15  # the share of its height by which a defect may vary, besides what the scene around it does
_LETTERS = 6  # pixels from a dot to the writing that it belongs to


def _around(places: Tensor, size: torch.Size, down: Tensor = _Y, across: Tensor = _X) -> tuple[Tensor, Tensor, Tensor]:
    """The indices (K, 49) of the squares around (K, 3) places in a (C, H, W) picture, mirrored at its borders."""
    channel, y, x = places.T[..., None]
    y, x = (side - 1 - (side - 1 - at.abs()).abs() for at, side in ((y + down, size[1]), (x + across, size[2])))
    return channel, y, x


def _median(picture: Tensor, size: int) -> Tensor:
    import cv2

    return torch.from_numpy(np.stack([cv2.medianBlur(channel, size) for channel in picture.contiguous().numpy()]))


def _find(mean: Tensor, swing: Tensor, fine: Stillness) -> Tensor:
    plain = _median(mean, 3)
    excess = mean - plain
    sample = excess.flatten()[:: excess.numel() // 100_000 | 1].abs()
    usual = sample.topk(max(round(_MOST * len(sample)), 16)).values[-1]
    # Dark, and alone in having no noise in any colour. What is clipped at black is as constant, but not alone.
    constant = (swing == 0).all(0, keepdim=True).float()
    dead = (constant * F.avg_pool2d(constant, 3, 1, 1, divisor_override=1) == 1) & (excess < 0)
    places = (excess.abs() > 3 * usual * ~dead + 0.02 * (plain.max() - plain.min())).nonzero()
    if not len(places):
        return places
    square, height = _around(places, mean.shape), excess[tuple(places.T)]
    values, sign, alike = mean[square], height.sign()[:, None], excess[square] / height[:, None] > 0.5
    real = (square[1] == places[:, 1:2] + _Y) & (square[2] == places[:, 2:] + _X)  # not its own mirror image
    alike &= real
    middle, far = ((sign * values)[:, ring == _RING].median(1).values for ring in (2, 3))
    raised, height, small = sign * values - middle[:, None], height.abs(), alike.sum(1) <= _CLUSTER + 1

    base = plain[square].view(-1, 7, 7)[:, 1:-1, 1:-1]
    step = torch.maximum(base.diff(dim=1).abs().amax((1, 2)), base.diff(dim=2).abs().amax((1, 2)))
    uneven = (raised[:, _RING == 2].amax(1) - raised[:, _RING == 2].amin(1)).clamp(max=usual)
    halo = raised[:, _Y.abs() + _X.abs() == 1].mean(1)
    alone = small & (alike[:, _RING == 1].sum(1) == 0) & (halo < HALO * height + uneven) & (step < 0.7 * height)
    steady = swing[square][:, _RING <= 1].amax(1) < 2 * swing[square][:, _RING > 1].amax(1) + TWINKLE * height
    steady &= swing[tuple(places.T)] < 0.5 * height + swing[square][:, _RING == 1].median(1).values

    # A cluster looks like a lamp in calm air, unless it is one pixel of one colour that demosaicing has spread.
    lit = real & (raised > 0.6 * height[:, None])
    stroke = lit[:, _RING == 2].any(1) & lit[:, _RING == 3].any(1)  # as at the tip of a letter
    blot = ~alone & small & steady & ~stroke & (middle - far < HALO * height + usual)
    coloured = (len(mean) == 3) & (excess[:, places[:, 1], places[:, 2]].abs().sum(0) < 1.2 * height)
    spread = coloured & ((raised > 0.75 * raised.amax(1, keepdim=True)).sum(1) == 1)
    still = blot & fine.still[places[:, 1], places[:, 2]]
    spots = torch.zeros(mean.shape[1:], dtype=torch.bool).index_put_(tuple(places[still, 1:].T), torch.tensor(True))
    blot &= spread | (still & bool(still.any() and fine.scene_moves(spots)))
    covered = blot[:, None] & (_RING <= 1) & (raised > 0.2 * height[:, None])
    return torch.cat(
        [places[alone & steady | dead[tuple(places.T)]], torch.stack(torch.broadcast_tensors(*square), -1)[covered]]
    )


def _in_writing(places: Tensor, mean: Tensor, swing: Tensor) -> Tensor:
    """Which (K, 3) places lie beside steady strokes that are as bold, as a colon or the tip of a letter does."""
    mended = Mender(places, mean.shape)(mean)
    height = (mean - mended)[tuple(places.T)][:, None]
    square = _around(places, mean.shape, *torch.cartesian_prod(*[torch.arange(-_LETTERS, _LETTERS + 1)] * 2).T)
    thin = (mended - _median(mended, 5))[square]
    strokes = (thin / height > 0.5) & (swing[square] < 0.5 * height.abs())
    return strokes.sum(1) > _CLUSTER


def find_hot_pixels(mean: Tensor, swing: Tensor, fine: Stillness) -> Tensor:
    """Their channel, row and column (K, 3), from the (C, H, W) mean and range of some frames.

    No lens puts a point's light in a few pixels and none in their neighbours. So that a picture which is sharp
    throughout keeps its dots, they must also be far more abrupt than the rest of it.
    """
    places = found = _find(mean, swing, fine).unique(dim=0)
    for _ in range(2):  # the rest of a cluster, and fainter ones, show once the others are gone
        if len(found):
            found = _find(Mender(places, mean.shape)(mean), swing, fine)
            places = torch.cat([places, found]).unique(dim=0)
    return places[~_in_writing(places, mean, swing)] if len(places) else places


class Mender:
    """Fills (K, 3) places of (C, H, W) frames in from the nearest valid pixels."""

    def __init__(self, places: Tensor, size: torch.Size) -> None:
        self._places, self._square = tuple(places.T), _around(places, size)
        valid = torch.ones(size, dtype=torch.bool)
        valid[self._places] = False
        weights = valid[self._square] / (_Y**2 + _X**2).clamp(min=1) ** 4 + 1e-12
        self._weights = weights / weights.sum(1, keepdim=True)

    def __call__(self, frame: Tensor) -> Tensor:
        if not len(self._weights):
            return frame
        values = frame.to(torch.float64 if frame.dtype == torch.float64 else torch.float32, copy=True)
        mended = (values[self._square] * self._weights).sum(1)
        values[self._places] = mended if frame.is_floating_point() else mended.round()
        return values.to(frame.dtype)
