"""How still each edge holds on the sensor. What holds still while the scene shimmers or moves is the camera's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from turbulence.pixels import as_float
from turbulence.signal.cells import widen
from turbulence.signal.filters import differences, slopes, smooth

_FINE = 1.5  # pixels: the scale of the detail that is watched, and of the window around each place
_BINNING = 3  # shimmer shows at this scale, and noise hardly does
SPECK = 9  # pixels


@dataclass(frozen=True)
class StillnessSettings:
    faintest: float = 0.04
    """The least height of a bold edge, as a share of the picture's range. Lower takes in a codec's frozen blocks."""
    motion: float = 0.25
    """The pixels rms that a codec may make a still edge seem to move."""
    shift: float = 0.07
    """The part of that which may be a true shift. A star in weak air changes little, but only by its shift."""
    stiller: float = 3.0
    """How many times less than the scene it moves. Lower finds overlays in weaker air, and some of the scene too."""
    most: float = 0.4
    """The share of the picture that may be the camera's."""
    broadest: int = 32
    """Pixels. Still detail that is broader than this, and not in one ink, is a near part of the scene."""
    margin: int = 3
    """Pixels around an overlay, for a codec's ringing. These are not restored."""


def _detail(pictures: Tensor) -> Tensor:
    return pictures - smooth(pictures, _FINE)


def _windowed(pictures: Tensor) -> Tensor:
    """(..., C, H, W) -> (..., H, W)."""
    return smooth(pictures.mean(-3), _FINE)


def _slope(usual: Tensor) -> Tensor:
    return _windowed(differences(usual).square().sum(0)).sqrt() + 1e-12


def _change(own: Tensor, usual: Tensor, energy: Tensor) -> tuple[Tensor, Tensor]:
    """The mean square of a frame's detail beyond some multiple of the usual, so that flicker is none, and that gain."""
    gain = _windowed(own * usual) / (energy + 1e-20)
    return (_windowed(own.square()) - gain.square() * energy).clamp_(min=0), gain


class Stillness:
    """Of the fine detail of some (C, H, W) frames. The maps are (H, W), in units of `span`, their mean's range."""

    def __init__(self, frames: Sequence[Tensor], settings: StillnessSettings) -> None:
        self.frames, self.settings = frames, settings
        self.mean = torch.as_tensor(sum(map(as_float, frames))) / len(frames)
        self.span = float(self.mean.max() - self.mean.min()) or 1.0
        usual = _detail(self.mean) / self.span
        self.detail, self.slope = usual.abs().amax(0), _slope(usual)
        energy, gradient = _windowed(usual.square()), slopes(usual[:, None]).transpose(0, 1)  # (2, C, H, W)
        self.peak, squares, along = torch.zeros(3, *self.detail.shape)  # `peak` is any one frame's greatest detail
        for frame in frames:
            own = _detail(as_float(frame)).div_(self.span)
            self.peak.clamp_(min=own.abs().amax(0))
            square, gain = _change(own, usual, energy)
            squares += square
            along += _windowed(own.addcmul_(gain, usual, value=-1) * gradient).square().sum(0)
        self.change = (squares / max(len(frames) - 1, 1)).sqrt()
        # In pixels rms: the motion that would account for all of the change, and the part that is a true shift.
        self.motion = self.change / self.slope
        self.shift = (along / max(len(frames) - 1, 1)).sqrt() / (_windowed(gradient.square().sum(0)) + 1e-20)

    @cached_property
    def limit(self) -> float:
        """The motion under which an edge holds still: less than that of the scene's detail, and of its bold edges."""
        settings, slope, bold = self.settings, self.slope.numpy(), self.detail > self.settings.faintest
        scene = np.quantile(self.motion.numpy()[slope >= np.quantile(slope[::2, ::2], 1 - settings.most)], 0.7)
        limit = min(settings.motion, float(scene) / settings.stiller)
        moving = self.motion[bold & ~widen(bold & (self.motion < limit), 4)].numpy()
        return min(limit, float(np.quantile(moving, 0.8)) / settings.stiller) if len(moving) > SPECK else limit

    @property
    def still(self) -> Tensor:
        return (self.motion < self.limit) & (self.shift < self.settings.shift)

    @cached_property
    def _coarse(self) -> Tensor:
        """The change and the slope (2, h, w) of binned frames. They are medians, so what only passes is in neither."""
        binned = _detail(torch.stack([F.avg_pool2d(as_float(frame), _BINNING) for frame in self.frames])) / self.span
        usual = binned.median(0).values
        squares, _ = _change(binned, usual, _windowed(usual.square()))
        return torch.stack([squares.median(0).values.sqrt(), _slope(usual)])

    def scene_moves(self, camera: Tensor) -> bool:
        """Whether, away from that (H, W) mask, the boldest edges move, and some places change more than by noise."""
        scene = ~widen(F.max_pool2d(camera[None].float(), _BINNING)[0] > 0, 3)
        if len(self.frames) < 3 or not scene.any():
            return False
        change, slope = self._coarse[:, scene].numpy()
        quiet, restless = np.quantile(change, [0.1, 0.99])
        moved = _BINNING * np.median((change / slope)[slope >= np.quantile(slope, 0.95)])
        return bool(restless > 1.6 * quiet + self.settings.faintest / 80 and moved > self.settings.motion / 2)
