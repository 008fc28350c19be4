"""Pixels that are stuck bright or dark. Left in, they would pass for proof that there is no blur."""

import numpy as np
import torch
from torch import Tensor

from turbulence.signal.filters import luma

_REACH = 3
_Y, _X = torch.cartesian_prod(*[torch.arange(-_REACH, _REACH + 1)] * 2).T
_RING = torch.maximum(_Y.abs(), _X.abs())
_MOST = 0.01  # the share of the pixels that may be stuck
_CLUSTER = 4  # pixels


def _around(places: Tensor, size: torch.Size) -> tuple[Tensor, Tensor, Tensor]:
    """The indices (K, 49) of the squares around (K, 3) places in a (C, H, W) picture, mirrored at its borders."""
    channel, y, x = places.T[..., None]
    y, x = (side - 1 - (side - 1 - at.abs()).abs() for at, side in ((y + _Y, size[1]), (x + _X, size[2])))
    return channel, y, x


def _median(picture: Tensor, size: int) -> Tensor:
    import cv2

    return torch.from_numpy(np.stack([cv2.medianBlur(channel, size) for channel in picture.contiguous().numpy()]))


def _shimmers(mean: Tensor, swing: Tensor) -> bool:
    """Whether the scene's edges move, by half a pixel or more."""
    slope = _median(luma(mean), 5).diff()[0, ::3].abs().flatten()
    by_slope = swing[:, ::3, 1:].mean(0).flatten()[slope.argsort()]
    edges = max(len(slope) // 50, 1)
    return bool(
        by_slope[-edges:].mean() > 2 * by_slope.kthvalue(len(slope) // 10).values + slope.topk(edges).values.mean() / 2
    )


def _find(mean: Tensor, swing: Tensor) -> Tensor:
    plain = _median(mean, 3)
    excess = mean - plain
    sample = excess.flatten()[:: excess.numel() // 100_000 | 1].abs()
    usual = sample.topk(max(round(_MOST * len(sample)), 16)).values[-1]
    places = (excess.abs() > 3 * usual + 0.02 * (plain.max() - plain.min())).nonzero()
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
    halo = raised[:, _Y.abs() + _X.abs() == 1].mean(1)
    alone = small & (alike[:, _RING == 1].sum(1) == 0) & (halo < 0.1 * height + usual) & (step < 0.7 * height)

    # A cluster, or one that demosaicing has spread, looks like a star. But it has one colour, or it does not twinkle.
    lit = real & (raised > 0.6 * height[:, None])
    stroke = lit[:, _RING == 2].any(1) & lit[:, _RING == 3].any(1)  # as at the tip of a burnt-in letter
    blot = ~alone & small & ~stroke & (middle - far < 0.1 * height + usual)
    coloured = (len(mean) == 3) & (excess[:, places[:, 1], places[:, 2]].abs().sum(0) < 1.2 * height)
    steady = blot & ~coloured & (swing[square][:, _RING <= 1].mean(1) < 0.5 * height)
    blot &= coloured | (steady if steady.any() and _shimmers(mean, swing) else False)
    covered = blot[:, None] & (_RING <= 1) & (raised > 0.2 * height[:, None])
    return torch.cat([places[alone], torch.stack(torch.broadcast_tensors(*square), -1)[covered]])


def find_hot_pixels(mean: Tensor, swing: Tensor) -> Tensor:
    """Their channel, row and column (K, 3), from the (C, H, W) mean and range of some frames.

    No lens puts a point's light in a few pixels and none in their neighbours. So that a picture which is sharp
    throughout keeps its dots, they must also be far more abrupt than the rest of it.
    """
    places = found = _find(mean, swing).unique(dim=0)
    for _ in range(2):  # the rest of a cluster, and fainter ones, show once the others are gone
        if len(found):
            found = _find(Mender(places, mean.shape)(mean), swing)
            places = torch.cat([places, found]).unique(dim=0)
    return places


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
