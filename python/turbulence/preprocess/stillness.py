"""How still each edge holds on the sensor. What holds still while the scene shimmers or moves is the camera's."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from turbulence.pixels import as_float
from turbulence.signal.filters import differences, luma, smooth

_FINE = 1.5  # pixels: the scale of the detail that is watched, and of the window around each place


@dataclass(frozen=True)
class Stillness:
    """Of the fine detail of some frames. The maps are (H, W), in units of `span`."""

    mean: Tensor
    """The mean frame, (C, H, W), with 1 as white."""
    span: float
    """Its range."""
    detail: Tensor
    """The height of the mean frame's."""
    peak: Tensor
    """Its greatest height in any frame."""
    slope: Tensor
    """The mean frame's, rms in the window."""
    change: Tensor
    """What a frame has besides some multiple of the mean frame's, rms in the window. So flicker is no change."""

    @classmethod
    def of(cls, frames: Sequence[Tensor], binning: int = 1) -> Self:
        """From (C, H, W) frames in any type of number."""

        def binned() -> Iterable[Tensor]:
            return (F.avg_pool2d(as_float(frame), binning) if binning > 1 else as_float(frame) for frame in frames)

        def windowed(pictures: Tensor) -> Tensor:
            return smooth(luma(pictures)[0], _FINE)

        mean = torch.as_tensor(sum(binned())) / len(frames)
        span = float(mean.max() - mean.min()) or 1.0
        usual = (mean - smooth(mean, _FINE)) / span
        energy, change, peak = windowed(usual.square()) + 1e-12, torch.zeros_like(mean[0]), torch.zeros_like(mean[0])
        for frame in binned():
            own = frame.sub_(smooth(frame, _FINE)).div_(span)
            change += windowed(own.square()) - windowed(own * usual).square() / energy
            peak.clamp_(min=own.abs_().amax(0))
        slope = windowed(differences(usual).square().sum(0)).sqrt()
        return cls(mean, span, usual.abs().amax(0), peak, slope, (change / max(len(frames) - 1, 1)).clamp(min=0).sqrt())

    @property
    def motion(self) -> Tensor:
        """The pixels rms that would account for the change."""
        return self.change / (self.slope + 1e-9)
