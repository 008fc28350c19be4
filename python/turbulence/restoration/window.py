"""One piece of a video: a tile over a few dozen frames of one shot, as (T, C, H, W) in [0, 1]."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from turbulence.convrt.paper import fit_as_published
from turbulence.convrt.steadying import Motion, steady, study_motion
from turbulence.convrt.tracks import Tracks
from turbulence.fitting.colour import from_opponent, to_opponent
from turbulence.fitting.deconvolution import deconvolve
from turbulence.fitting.filters import Nodes
from turbulence.fitting.overlays import overlays
from turbulence.fitting.stacking import contrast_of
from turbulence.priors import Priors
from turbulence.progress import Stages
from turbulence.settings import Settings
from turbulence.survey.calibration import VIDEO_SHARE, Calibration, Sample, calibrate
from turbulence.survey.tremor import Tremor, trembling_share


@dataclass(frozen=True)
class Air:
    """What the survey found in one shot."""

    blur: Calibration | None = None
    share: float | None = None
    """How much of the restoration the air calls for. With None the caller has asked for all of it, everywhere."""


def window_costs(settings: Settings) -> dict[str, float]:
    """Each stage's seconds for a million pixels, on two CPU cores."""
    if not _steadies(settings):
        return {}
    return {"steady": 0.8} | ({"deconvolve": 0.5 if settings.quick else 1.8} if settings.deconvolve else {})


def survey_window(frames: Tensor, motion: Motion) -> Sample:
    """What a piece of at least two frames says of the blur."""
    return Sample.of(frames, *motion.background.as_stack(), motion.background.views.camera_shifts())


def read_air(samples: Sequence[Sample], tremors: Sequence[Tremor], settings: Settings) -> Air:
    """From some pieces of a shot."""
    followed = [index for index, tremor in enumerate(tremors) if not tremor.lost]
    blur = calibrate(
        [samples[index] for index in followed] or samples, settings.d_over_r0, settings.sampling, VIDEO_SHARE
    )
    if settings.d_over_r0 is not None or settings.sampling is not None or settings.fields:
        return Air(blur)
    share = trembling_share([tremors[index] for index in followed], blur.mtf, settings.tremor) if followed else 0
    return Air(replace(blur, optics=replace(blur.optics, d_over_r0=share * blur.optics.d_over_r0)), share)


def restore_window(
    frames: Tensor, motion: Motion | None, air: Air, settings: Settings, stages: Stages, priors: Priors | None
) -> tuple[Tensor, Tensor | None]:
    """The piece, steadied, sharpened given its blur, and then fitted by ConVRT's fields if the settings have them.

    With it comes the tilt that was taken out, at the registration's nodes, if it was steadied. Its `motion` is
    studied unless it is given.
    """
    restored, tilt = frames, None
    if air.share != 0 and _steadies(settings):
        restored, tilt = _steady_and_sharpen(frames, motion, air, settings, stages)
    if settings.fields is None:
        return restored, tilt
    with stages.run("fit") as advance:
        # A low-rank field doesn't find real motion from the published start.
        nodes = Nodes(frames.shape[-2:], settings.registration.spacing)
        flow = None if settings.preset == "paper" else Tracks.of(restored, nodes).to_middle()
        return fit_as_published(restored, settings.fields, priors or Priors(), settings.seed, advance, flow), tilt


def _steadies(settings: Settings) -> bool:
    """As published, ConVRT takes its supervision as it is."""
    return not (settings.supervised and settings.preset == "paper")


def _steady_and_sharpen(
    frames: Tensor, motion: Motion | None, air: Air, settings: Settings, stages: Stages
) -> tuple[Tensor, Tensor]:
    with stages.run("steady") as advance:
        motion = motion or study_motion(frames, settings.registration, settings.steady.unrest)
        steadied = steady(frames, motion, settings.steady, advance)
        # Sharpening what still shimmers makes the shimmer plainer, so such places stay nearer to the frames.
        share = 1 - settings.steady.caution * steadied.doubt * (len(frames) > 1)
        if air.share is not None:
            share *= air.share * (1 - motion.unrest.calm(steadied.tilt, motion.detail))
        del motion
    if air.blur is not None and settings.deconvolve:
        with stages.run("deconvolve") as advance:
            contrast, amount = contrast_of(steadied.frames), settings.sharpen * (1 - overlays(frames))
            for frame, noise in zip(steadied.frames, steadied.noise, strict=True):
                variance = noise * air.blur.noise_gain
                sharp = deconvolve(to_opponent(frame), variance, air.blur.mtf, contrast, settings.quick)
                frame.lerp_(from_opponent(sharp), amount)
                advance(1 / len(frames))
    return steadied.frames.lerp_(frames, steadied.nodes.spread(1 - share)), steadied.tilt
