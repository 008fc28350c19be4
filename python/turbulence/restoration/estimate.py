"""The second stage: the blur, from a few patches. They don't depend on the tiles, so neither does the picture."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from turbulence.deblur.blur_map import blur_measures
from turbulence.deblur.calibration import Calibration, Sample, calibrate
from turbulence.deblur.stack_statistics import (
    detail_and_noise,
    filled_deviations,
    for_luckier,
    shimmer,
    turbulent_share,
    turbulent_tilt,
    well_seen,
)
from turbulence.fusion.stacking import StillStack
from turbulence.preprocess.still import StillFrames
from turbulence.restoration.aligned_crops import AlignedCrops, AlignedFrames
from turbulence.restoration.costs import estimate_costs
from turbulence.restoration.prepare import PreparedFrames
from turbulence.restoration.run import Run
from turbulence.settings import Settings
from turbulence.tiling.tiles import Tile


@dataclass(frozen=True)
class Patch:
    """What one part of the picture shows of the turbulence."""

    stack: StillStack  # of the fitted frames
    sample: Sample
    tilt: Tensor  # (T, 2, h, w): the flow without the camera's motion
    spectra: Tensor  # the `detail_and_noise` of the frames that `sample` is from, and of `stack`
    shimmer: Tensor
    measures: Tensor  # the `blur_measures` of `stack`


@dataclass(frozen=True)
class BlurEstimate:
    blur: Calibration
    """That of the fitted frames' stack."""
    share: float
    """How much of the sharpening the turbulence calls for: 0 in calm air."""
    places: list[Tile]
    patches: list[Patch]

    @property
    def measures(self) -> Tensor:
        """The scene's `blur_measures`. Each patch counts as far as it has detail."""
        measures = torch.stack([patch.measures for patch in self.patches])
        detail = measures.new_tensor([patch.sample.detail for patch in self.patches])
        return detail / detail.sum() @ measures

    @property
    def tilt_rms(self) -> float:
        """Each patch counts as far as it has detail to follow."""
        squares = sum(patch.sample.detail * float(patch.tilt.square().mean()) for patch in self.patches)
        return (squares / sum(patch.sample.detail for patch in self.patches)) ** 0.5


def estimate_blur(frames: PreparedFrames, run: Run) -> BlurEstimate:
    still, settings = frames.still, run.settings
    places = frames.fitted.patches(settings.patches)
    costs = estimate_costs(len(still.fitted), len(still.typical), places)
    run.begin("estimate", costs)
    stages, typical = run.tally.stages(costs), _typical_frames(still, settings)

    def stacked(aligned: AlignedFrames, place: Tile) -> tuple[AlignedCrops, StillStack, Tensor]:
        with stages.run("register", len(places) * (2 if typical else 1)):
            crops = aligned.of(place, run.device)
            return crops, *crops.stack(settings.registration)

    def measure(place: Tile) -> Patch:
        best = stacked(frames.fitted, place)[1] if typical else None
        crops, stack, deviations = stacked(typical or frames.fitted, place)
        with stages.run("calibrate", len(places)):
            return _patch(crops, stack, deviations, best or stack)

    patches = run.work.share({f"patch-{index}": partial(measure, place) for index, place in enumerate(places)})
    return BlurEstimate(*_combine(patches, still, settings), places, patches)


def _typical_frames(still: StillFrames, settings: Settings) -> AlignedFrames | None:
    """None if the fitted frames are typical themselves."""
    if not still.typical:
        return None
    typical = AlignedFrames(still, still.typical, list(still.read(still.typical)))
    typical.mask_occlusions(settings.occlusion)
    return typical


def _patch(crops: AlignedCrops, stack: StillStack, deviations: Tensor, best: StillStack) -> Patch:
    tilt = turbulent_tilt(stack.flow + crops.offsets[..., None, None])
    deviations = filled_deviations(deviations, stack)
    sample = Sample.of(crops.frames, *well_seen(stack, tilt, deviations))
    spectra = torch.stack([detail_and_noise(stack), detail_and_noise(best)])
    return Patch(best, sample, tilt, spectra, shimmer(stack, tilt, deviations), blur_measures(best))


def _combine(patches: Sequence[Patch], still: StillFrames, settings: Settings) -> tuple[Calibration, float]:
    sampling = settings.sampling and settings.sampling / still.reduction
    blur = calibrate([patch.sample for patch in patches], settings.d_over_r0, sampling)
    if still.typical:
        blur = replace(blur, mtf=for_luckier(blur.mtf, *torch.stack([patch.spectra for patch in patches]).mean(0)))
    if settings.tmfs or settings.d_over_r0 is not None or settings.sampling is not None:
        return blur, 1
    share = turbulent_share(torch.stack([patch.shimmer for patch in patches]))
    return replace(blur, optics=replace(blur.optics, d_over_r0=share * blur.optics.d_over_r0)), share
