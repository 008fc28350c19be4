"""One piece of a video: a tile over a few dozen frames of one shot, as (T, C, H, W) in [0, 1]."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from turbulence.convrt.paper import fit_as_published
from turbulence.deblur.calibration import Calibration, Sample, calibrate
from turbulence.deblur.deconvolution import Detail, deconvolve
from turbulence.deblur.turbulence_detection import Detection, detected_share
from turbulence.fusion.steadying import SceneMotion, analyse_motion, steady
from turbulence.motion.tracks import Tracks
from turbulence.priors import Priors
from turbulence.progress import Stages
from turbulence.settings import Settings
from turbulence.signal.filters import Nodes


@dataclass(frozen=True)
class ShotBlur:
    """The estimate for one shot."""

    blur: Calibration | None = None
    share: float | None = None
    """How much of the restoration the air calls for. With None the caller has asked for all of it, everywhere."""
    black: float = 0
    """The shot's `Tone.black`."""


def window_costs(settings: Settings) -> dict[str, float]:
    """Each stage's seconds for a million pixels, on two CPU cores."""
    if not _steadies(settings):
        return {}
    return {"steady": 0.8} | ({"deconvolve": 0.5 if settings.quick else 1.8} if settings.deconvolve else {})


def sample_blur(frames: Tensor, motion: SceneMotion) -> Sample:
    """What a piece of at least two frames says of the blur."""
    return Sample.of(frames, *motion.background.as_stack())


def estimate_shot_blur(samples: Sequence[Sample], detections: Sequence[Detection], settings: Settings) -> ShotBlur:
    """From some pieces of a shot."""
    followed = [index for index, detection in enumerate(detections) if not detection.lost]
    blur = calibrate([samples[index] for index in followed] or samples, settings.d_over_r0, settings.sampling)
    if settings.d_over_r0 is not None or settings.sampling is not None or settings.convrt:
        return ShotBlur(blur)
    share = detected_share([detections[index] for index in followed], blur.mtf, settings.detection) if followed else 0
    return ShotBlur(replace(blur, optics=replace(blur.optics, d_over_r0=share * blur.optics.d_over_r0)), share)


def restore_window(
    frames: Tensor,
    motion: SceneMotion | None,
    estimate: ShotBlur,
    settings: Settings,
    stages: Stages,
    priors: Priors | None,
) -> tuple[Tensor, Tensor | None]:
    """The piece, steadied, sharpened given its blur, and then fitted by ConVRT's fields if the settings have them.

    With it comes the tilt that was taken out, at the registration's nodes, if it was steadied. Its `motion` is
    analysed unless it is given.
    """
    restored, tilt = frames, None
    if estimate.share != 0 and _steadies(settings):
        restored, tilt = _steady_and_sharpen(frames, motion, estimate, settings, stages)
    if settings.convrt is None:
        return restored, tilt
    with stages.run("fit") as advance:
        # A low-rank field doesn't find real motion from the published start.
        nodes = Nodes(frames.shape[-2:], settings.registration.spacing)
        flow = Tracks.of(restored, nodes).to_middle() if settings.convrt_follows_flow else None
        return fit_as_published(restored, settings.convrt, priors or Priors(), settings.seed, advance, flow), tilt


def _steadies(settings: Settings) -> bool:
    return settings.steady_supervision or not settings.supervised


def _steady_and_sharpen(
    frames: Tensor, motion: SceneMotion | None, estimate: ShotBlur, settings: Settings, stages: Stages
) -> tuple[Tensor, Tensor]:
    with stages.run("steady") as advance:
        motion = motion or analyse_motion(frames, settings.registration, settings.steady.mask)
        steadied = steady(frames, motion, settings.steady, advance)
        # Sharpening what still shimmers makes the shimmer plainer, so such places stay nearer to the frames.
        share = 1 - settings.steady.caution * steadied.ambiguity * (len(frames) > 1)
        if estimate.share is not None:
            share *= estimate.share * (1 - motion.mask.calm(steadied.tilt, motion.detail))
        del motion
    if estimate.blur is not None and settings.deconvolve:
        with stages.run("deconvolve") as advance:
            detail = Detail.of(steadied.frames)
            blur = replace(estimate.blur, mtf=estimate.blur.mtf**settings.steady.blur_power)
            for frame, noise in zip(steadied.frames, steadied.noise, strict=True):
                sharp = deconvolve(frame, noise, blur, estimate.black, detail, quick=settings.quick)
                frame.lerp_(sharp, settings.sharpen)
                advance(1 / len(frames))
    return steadied.frames.lerp_(frames, steadied.nodes.spread(1 - share)), steadied.tilt
