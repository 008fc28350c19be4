"""What a video's result reports of the turbulence and the noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from turbulence.fusion.stacking import stack_frames
from turbulence.motion.registration import RegistrationSettings
from turbulence.motion.tilt_statistics import TiltCorrelation, tilt_correlation

_FRAMES, _SIDE = 3, 128  # of the glimpse in which noise is measured


@dataclass(frozen=True)
class Measures:
    """What one piece shows of the turbulence."""

    weight: float  # how much it has to go by
    tilt_variance: float
    noise: float
    correlation: TiltCorrelation

    @classmethod
    def of(cls, frames: Tensor, tilt: Tensor | None, span: float, settings: RegistrationSettings) -> Self:
        """`tilt` is what was taken out of the frames, if any was, and `span` is their unit as a share of white."""
        few = frames[max(len(frames) // 2 - 1, 0) :][:_FRAMES] if len(frames) > 1 else frames.expand(2, -1, -1, -1)
        top, left = (max(side - _SIDE, 0) // 2 for side in frames.shape[-2:])
        stack, _ = stack_frames(few[..., top : top + _SIDE, left : left + _SIDE], settings)
        tilt = torch.zeros_like(stack.flow) if tilt is None else tilt
        return cls(
            weight=stack.contrast.item() * (len(frames) - 1),
            tilt_variance=tilt.square().mean().item(),
            noise=(stack.noise[0].median() * len(few)).sqrt().item() * span,
            correlation=tilt_correlation(tilt, settings.spacing),
        )


def summarise(measures: Sequence[Measures]) -> Measures:
    """The mean tilt of all, and the rest from the piece that has most to go by."""
    if not measures:
        return Measures(0, 0, 0, TiltCorrelation([], [], []))
    variance = sum(each.tilt_variance for each in measures) / len(measures)
    return replace(max(measures, key=lambda each: each.weight), tilt_variance=variance)
