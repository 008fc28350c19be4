"""One piece of a video: a tile over a few dozen frames of one shot, as (T, C, H, W) in [0, 1]."""

from dataclasses import replace

import torch
from torch import Tensor

from turbulence.convrt.paper import fit_as_published
from turbulence.convrt.steadying import Steadied, steady
from turbulence.fitting.colour import from_opponent, to_opponent
from turbulence.fitting.deconvolution import deconvolve
from turbulence.fitting.filters import Nodes, squared_slope
from turbulence.fitting.stacking import stack_frames
from turbulence.priors import Priors
from turbulence.progress import Stages
from turbulence.settings import Settings
from turbulence.survey.calibration import Calibration, Sample


def window_costs(settings: Settings) -> dict[str, float]:
    """Each stage's seconds for a million pixels, on two CPU cores."""
    return {"steady": 1.0} | ({"deconvolve": 2.0} if settings.deconvolve else {})


def survey_window(frames: Tensor, settings: Settings) -> Sample:
    """What a piece of at least two frames says of the blur."""
    return Sample.of(frames, *stack_frames(frames, settings.registration))


def restore_window(
    frames: Tensor, blur: Calibration | None, settings: Settings, stages: Stages, priors: Priors | None = None
) -> Steadied:
    """The piece, steadied, sharpened given its blur, and then fitted by ConVRT's fields if the settings have them."""
    if settings.supervised and settings.preset == "paper":
        nodes = Nodes(frames.shape[-2:], settings.registration.spacing, frames.device)
        steadied = Steadied(frames, torch.zeros_like(frames), frames.new_zeros(len(frames), 2, *nodes.shape), nodes)
    else:
        steadied = _steady_and_sharpen(frames, blur, settings, stages)
    if settings.fields is None:
        return steadied
    with stages.run("fit") as advance:
        fitted = fit_as_published(steadied.frames, settings.fields, priors or Priors(), settings.seed, advance)
    return replace(steadied, frames=fitted)


def _steady_and_sharpen(frames: Tensor, blur: Calibration | None, settings: Settings, stages: Stages) -> Steadied:
    with stages.run("steady"):
        steadied = steady(frames, settings.steadying)
    if blur is None or not settings.deconvolve:
        return steadied
    with stages.run("deconvolve"):
        soft = to_opponent(steadied.frames)
        contrast = squared_slope(soft[:, :1], 1).mean().sqrt() + 1e-6
        sharp = [deconvolve(*frame, blur.mtf, contrast) for frame in zip(soft, steadied.noise, strict=True)]
    return replace(steadied, frames=steadied.frames.lerp(from_opponent(torch.stack(sharp)), float(settings.sharpen)))
