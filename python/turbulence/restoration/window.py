"""One piece of a video: a tile over a few dozen frames of one shot, as (T, C, H, W) in [0, 1]."""

from dataclasses import replace

import torch
from torch import Tensor

from turbulence.convrt.steadying import Steadied, steady
from turbulence.fitting.colour import from_opponent, to_opponent
from turbulence.fitting.deconvolution import deconvolve
from turbulence.fitting.filters import squared_slope
from turbulence.fitting.stacking import stack_frames
from turbulence.progress import Stages
from turbulence.settings import Settings
from turbulence.survey.calibration import Calibration, Sample


def window_costs(settings: Settings) -> dict[str, float]:
    """Each stage's seconds for a million pixels, on two CPU cores."""
    return {"steady": 1.0} | ({"deconvolve": 2.0} if settings.deconvolve else {})


def survey_window(frames: Tensor, settings: Settings) -> Sample:
    """What a piece of at least two frames says of the blur."""
    return Sample.of(frames, *stack_frames(frames, settings.registration))


def restore_window(frames: Tensor, blur: Calibration | None, settings: Settings, stages: Stages) -> Steadied:
    """The piece, steadied and, given its blur, sharpened."""
    with stages.run("steady"):
        steadied = steady(frames, settings.steadying)
    if blur is None or not settings.deconvolve:
        return steadied
    with stages.run("deconvolve"):
        soft = to_opponent(steadied.frames)
        contrast = squared_slope(soft[:, :1], 1).mean().sqrt() + 1e-6
        sharp = [deconvolve(*frame, blur.mtf, contrast) for frame in zip(soft, steadied.noise, strict=True)]
    return replace(steadied, frames=steadied.frames.lerp(from_opponent(torch.stack(sharp)), float(settings.sharpen)))
