"""How the blur changes across the picture: near things are seen through less air than far ones."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from turbulence.deblur.picture_estimator import MTF_FLOOR, trained_picture_estimator
from turbulence.fusion.stacking import Stack
from turbulence.signal.filters import luma, smooth, squared_slope

_BANDS = slice(4, 13)  # of the picture estimator's frequencies: 0.05 to 0.2 cycles per pixel
_BEND = 5.0  # nodes; motion that is smoother than this may be the camera's


@dataclass(frozen=True)
class BlurMapSettings:
    powers: tuple[float, ...] = (0.15, 0.5, 1.0, 1.7)
    """A place's MTF is the scene's to one of these powers. Each that a tile needs costs a deconvolution."""
    window: int = 64
    """The side, in pixels, of the places that are judged apart. Less follows outlines, and chance."""
    caution: float = 0.3
    """How many times its likely error is taken off a place's difference from the scene."""


def _strain(stack: Stack) -> Tensor:
    """How much the air bends each place, times the detail that shows it; and that detail: (2, H, W)."""
    bend = (stack.flow - smooth(stack.flow, _BEND)).square().mean((0, 1))
    detail = squared_slope(luma(stack.image), 2).sqrt() + 1e-9
    return torch.stack([stack.nodes.spread(bend) * detail, detail])


def _look(pictures: Tensor) -> tuple[Tensor, Tensor]:
    """The loss in nepers that (N, 1, H, W) pictures show at middle frequencies, and its likely error."""
    log_mtf, log_error, _ = trained_picture_estimator(pictures.device)(pictures)
    return (math.log(1 + MTF_FLOOR) - log_mtf[:, _BANDS].mean(1)).clamp(min=0.02), log_error[:, _BANDS].exp().mean(1)


def _windows(length: int, side: int) -> list[slice]:
    side = min(side, length)
    starts = torch.linspace(0, length - side, math.ceil((length - side) / (0.75 * side)) + 1)
    return [slice(start, start + side) for start in starts.round().long().tolist()]


def blur_measures(stack: Stack) -> Tensor:
    """The logarithms of a whole stack's loss and strain, against which its places are judged: (2,)."""
    bent, detail = _strain(stack).mean((1, 2))
    return torch.stack([_look(luma(stack.image)[None])[0][0], bent / detail + 1e-6]).log()


def blur_map(stack: Stack, scene: Tensor, settings: BlurMapSettings) -> dict[float, Tensor]:
    """The share (1, H, W) of each power of the MTF that a stack needs, given the `scene`'s `blur_measures`.

    A place departs from the scene only as far as both its look and its motion say so: a cloud is soft in any air.
    """
    rows, columns = (_windows(side, settings.window) for side in stack.image.shape[-2:])
    layers = torch.cat([luma(stack.image), _strain(stack)])
    windows = torch.stack([layers[:, y, x] for y in rows for x in columns])
    loss, error = _look(windows[:, :1])
    bent, detail = windows[:, 1:].mean((2, 3)).T
    excess = loss - scene[0].exp()
    by_look = (excess.sign() * (excess.abs() - settings.caution * error).clamp(min=0) / scene[0].exp()).log1p()
    by_motion = (bent / detail + 1e-6).log() - scene[1]
    agreed = torch.stack([by_look, by_motion, torch.zeros_like(by_look)]).sort(0).values[1]

    powers = agreed.new_tensor(settings.powers)
    nearest = (agreed.exp() - powers[:, None]).abs().argmin(0)
    chosen = F.one_hot(nearest, len(powers)).T.reshape(1, -1, len(rows), len(columns)).float()
    shares = F.interpolate(chosen, stack.image.shape[-2:], mode="bilinear")[0]
    return {settings.powers[index]: shares[index, None] for index in nearest.unique().tolist()}
