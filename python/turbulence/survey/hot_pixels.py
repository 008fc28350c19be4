"""Pixels that are stuck bright or dark. Left in, they would pass for proof that there is no blur."""

import numpy as np
import torch
from torch import Tensor

_REACH = 3
_Y, _X = torch.cartesian_prod(*[torch.arange(-_REACH, _REACH + 1)] * 2).T
_RING = torch.maximum(_Y.abs(), _X.abs())
_MOST = 0.005  # the share of the pixels that may be stuck
_CLUSTER = 4  # pixels


def _around(places: Tensor, size: torch.Size) -> tuple[Tensor, Tensor, Tensor]:
    """The indices (K, 49) of the squares around (K, 3) places in a (C, H, W) picture, mirrored at its borders."""
    channel, y, x = places.T[..., None]
    y, x = (side - 1 - (side - 1 - at.abs()).abs() for at, side in ((y + _Y, size[1]), (x + _X, size[2])))
    return channel, y, x


def find_hot_pixels(mean: Tensor) -> Tensor:
    """Their channel, row and column (K, 3), from the (C, H, W) mean of some frames.

    No lens puts a point's light in a few pixels and none in their neighbours. So that a picture which is sharp
    throughout keeps its dots, they must also be far more abrupt than the rest of it.
    """
    import cv2

    plain = torch.from_numpy(np.stack([cv2.medianBlur(channel, 3) for channel in mean.numpy()]))
    excess = mean - plain
    sample = excess.flatten()[:: excess.numel() // 100_000 | 1].abs()
    usual = sample.topk(max(round(_MOST * len(sample)), 16)).values[-1]
    places = (excess.abs() > 3 * usual + 0.02 * (plain.max() - plain.min())).nonzero()
    square, height = _around(places, mean.shape), excess[tuple(places.T)]

    near, middle, far = (mean[square][:, ring == _RING].median(1).values for ring in (1, 2, 3))
    base = plain[square].view(-1, 7, 7)[:, 1:-1, 1:-1]
    step = torch.maximum(base.diff(dim=1).abs().amax((1, 2)), base.diff(dim=2).abs().amax((1, 2)))
    alike = (excess[square] / height[:, None] > 0.5).sum(1)
    halo = (near - middle) * height.sign()
    alone = (halo < 0.12 * height.abs() + usual) & (step < 0.7 * height.abs()) & (alike <= _CLUSTER)

    # Demosaicing spreads a hot pixel over 3 x 3, in one colour.
    others = excess[:, places[:, 1], places[:, 2]].abs().sum(0) - height.abs()
    spread = (len(mean) == 3) & (others < 0.2 * height.abs()) & ((middle - far).abs() < 0.05 * height.abs() + usual)
    blots = torch.stack(torch.broadcast_tensors(*square), -1)[spread & ~alone & (alike <= _CLUSTER)][:, _RING <= 1]
    return torch.cat([places[alone], blots.flatten(0, 1)]).unique(dim=0)


class Mender:
    """Fills (K, 3) places of (C, H, W) frames in from the nearest sound pixels."""

    def __init__(self, places: Tensor, size: torch.Size) -> None:
        self._places, self._square = tuple(places.T), _around(places, size)
        sound = torch.ones(size, dtype=torch.bool)
        sound[self._places] = False
        weights = sound[self._square] / (_Y**2 + _X**2).clamp(min=1) ** 4 + 1e-12
        self._weights = weights / weights.sum(1, keepdim=True)

    def __call__(self, frame: Tensor) -> Tensor:
        if not len(self._weights):
            return frame
        values = frame.to(torch.float64 if frame.dtype == torch.float64 else torch.float32, copy=True)
        mended = (values[self._square] * self._weights).sum(1)
        values[self._places] = mended if frame.is_floating_point() else mended.round()
        return values.to(frame.dtype)
