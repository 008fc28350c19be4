"""One piece of a video: a tile over a few dozen frames of one shot, as (T, C, H, W) in [0, 1]."""

from dataclasses import replace

import torch
from torch import Tensor

from turbulence.convrt.paper import fit_as_published
from turbulence.convrt.steadying import Steadied, steady, study_motion
from turbulence.convrt.tracks import Tracks
from turbulence.fitting.colour import from_opponent, to_opponent
from turbulence.fitting.deconvolution import deconvolve
from turbulence.fitting.filters import Nodes
from turbulence.fitting.stacking import contrast_of
from turbulence.priors import Priors
from turbulence.progress import Stages
from turbulence.settings import Settings
from turbulence.survey.calibration import Calibration, Sample


def window_costs(settings: Settings) -> dict[str, float]:
    """Each stage's seconds for a million pixels, on two CPU cores."""
    return {"steady": 0.8} | ({"deconvolve": 0.5 if settings.quick else 1.8} if settings.deconvolve else {})


def survey_window(frames: Tensor, settings: Settings) -> Sample:
    """What a piece of at least two frames says of the blur."""
    background = study_motion(frames, settings.registration).background
    # Noise is judged by how frames differ, so the camera's motion goes first, in whole pixels to keep it white.
    shifts = background.views.camera_shifts().round().long().tolist()
    held = torch.stack([frame.roll((-y, -x), (1, 2)) for frame, (x, y) in zip(frames, shifts, strict=True)])
    return Sample.of(held, *background.as_stack())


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
        # A low-rank field doesn't find real motion from the published start.
        motion = None if settings.preset == "paper" else Tracks.of(steadied.frames, steadied.nodes).to_middle()
        fitted = fit_as_published(steadied.frames, settings.fields, priors or Priors(), settings.seed, advance, motion)
    return replace(steadied, frames=fitted)


def _steady_and_sharpen(frames: Tensor, blur: Calibration | None, settings: Settings, stages: Stages) -> Steadied:
    with stages.run("steady") as advance:
        steadied = steady(frames, settings.registration, advance)
    if blur is None or not settings.deconvolve:
        return steadied
    with stages.run("deconvolve") as advance:
        contrast = contrast_of(steadied.frames)
        for frame, noise in zip(steadied.frames, steadied.noise, strict=True):
            sharp = deconvolve(to_opponent(frame), noise * blur.noise_gain, blur.mtf, contrast, quick=settings.quick)
            frame.lerp_(from_opponent(sharp), float(settings.sharpen))
            advance(1 / len(frames))
    return steadied
