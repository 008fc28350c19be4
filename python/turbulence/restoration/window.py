"""One piece of a video: a tile over a few dozen frames of one shot, as (T, C, H, W) in [0, 1]."""

import torch
from torch import Tensor

from turbulence.convrt.paper import fit_as_published
from turbulence.convrt.steadying import steady, study_motion
from turbulence.convrt.tracks import Tracks
from turbulence.fitting.colour import from_opponent, to_opponent
from turbulence.fitting.deconvolution import deconvolve
from turbulence.fitting.filters import Nodes
from turbulence.fitting.overlays import overlays
from turbulence.fitting.stacking import contrast_of
from turbulence.priors import Priors
from turbulence.progress import Stages
from turbulence.settings import Settings
from turbulence.survey.calibration import Calibration, Sample


def window_costs(settings: Settings) -> dict[str, float]:
    """Each stage's seconds for a million pixels, on two CPU cores."""
    if not _steadies(settings):
        return {}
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
) -> tuple[Tensor, Tensor | None]:
    """The piece, steadied, sharpened given its blur, and then fitted by ConVRT's fields if the settings have them.

    With it comes the tilt that was taken out, at the registration's nodes, if it was steadied.
    """
    restored, tilt = _steady_and_sharpen(frames, blur, settings, stages) if _steadies(settings) else (frames, None)
    if settings.fields is None:
        return restored, tilt
    with stages.run("fit") as advance:
        # A low-rank field doesn't find real motion from the published start.
        nodes = Nodes(frames.shape[-2:], settings.registration.spacing)
        motion = None if settings.preset == "paper" else Tracks.of(restored, nodes).to_middle()
        return fit_as_published(restored, settings.fields, priors or Priors(), settings.seed, advance, motion), tilt


def _steadies(settings: Settings) -> bool:
    """As published, ConVRT takes its supervision as it is."""
    return not (settings.supervised and settings.preset == "paper")


def _steady_and_sharpen(
    frames: Tensor, blur: Calibration | None, settings: Settings, stages: Stages
) -> tuple[Tensor, Tensor]:
    with stages.run("steady") as advance:
        steadied = steady(frames, settings.registration, advance)
    if blur is not None and settings.deconvolve:
        with stages.run("deconvolve") as advance:
            contrast, share = contrast_of(steadied.frames), settings.sharpen * (1 - overlays(frames))
            for frame, noise in zip(steadied.frames, steadied.noise, strict=True):
                sharp = deconvolve(to_opponent(frame), noise * blur.noise_gain, blur.mtf, contrast, settings.quick)
                frame.lerp_(from_opponent(sharp), share)
                advance(1 / len(frames))
    # Sharpening what still shimmers makes the shimmer plainer, so such places stay nearer to the frames as they came.
    caution = settings.caution * steadied.nodes.spread(steadied.doubt) * (len(frames) > 1)
    return steadied.frames.lerp_(frames, caution), steadied.tilt
