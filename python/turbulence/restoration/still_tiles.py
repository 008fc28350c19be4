"""A still's tiles, from surveyed footage to one picture. Each piece of the work is a job that ranks can share."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Self

import numpy as np
import torch
from torch import Tensor

from turbulence.deblur.calibration import Calibration, Sample, calibrate
from turbulence.deblur.deconvolution import deconvolve
from turbulence.deblur.joint_fit import fit_jointly
from turbulence.deblur.stack_statistics import (
    detail_and_noise,
    filled_deviations,
    for_luckier,
    shimmer,
    turbulent_share,
    turbulent_tilt,
    well_seen,
)
from turbulence.fusion.pooling import Pool, PooledStack
from turbulence.fusion.stacking import StillStack, stack_still
from turbulence.preprocess.overlays import overlays
from turbulence.preprocess.still import StillFrames
from turbulence.progress import Stages
from turbulence.restoration.aligned_crops import AlignedCrops, AlignedFrames
from turbulence.settings import Settings
from turbulence.signal.colour import from_opponent, to_opponent
from turbulence.signal.filters import Nodes
from turbulence.tiling.tiles import Tile, TileSettings, split, stitch
from turbulence.tiling.work import Work
from turbulence.tmfs.paper import fit_as_published

_PATCHES, _MOST_PATCHES = TileSettings(size=320, overlap=0), 6
_BATCH_PIXELS = 1 << 20  # of one tile, over the frames that are pooled at once
_RUN, _MOST_RUNS = 64, 16  # pooled frames in one job, unless that makes more jobs than this


@dataclass(frozen=True)
class Surveyed:
    """What one patch shows of the air."""

    stack: StillStack  # of the fitted frames
    sample: Sample
    tilt: Tensor  # (T, 2, h, w): the flow without the camera's motion
    spectra: Tensor  # the `detail_and_noise` of the frames that `sample` is from, and of `stack`
    shimmer: Tensor

    @classmethod
    def of(cls, view: AlignedCrops, stack: StillStack, deviations: Tensor, best: StillStack) -> Self:
        tilt, deviations = (
            turbulent_tilt(stack.flow + view.offsets[..., None, None]),
            filled_deviations(deviations, stack),
        )
        sample = Sample.of(view.steadied(), *well_seen(stack, tilt, deviations))
        spectra = torch.stack([detail_and_noise(stack), detail_and_noise(best)])
        return cls(best, sample, tilt, spectra, shimmer(stack, tilt, deviations))


@dataclass(frozen=True)
class Outcome:
    picture: Tensor  # (C, H, W) in [0, 1]
    patches: list[Surveyed]
    blur: Calibration
    hidden: float  # the share of the fitted frames' pixels that were left out
    calm: bool
    settings: Settings
    seconds: dict[str, float]

    @property
    def tilt_rms(self) -> float:
        """Each patch counts as far as it has detail to follow."""
        squares = sum(each.sample.detail * float(each.tilt.square().mean()) for each in self.patches)
        return (squares / sum(each.sample.detail for each in self.patches)) ** 0.5


KINDS = (Surveyed, StillStack, Sample, Nodes, Pool)


def costs(settings: Settings, fitted: int, pooled: int) -> dict[str, float]:
    """Each stage's seconds for a million pixels of the picture, on two CPU cores."""
    units = {"register": 1.0 * (fitted + settings.selection.typical * bool(pooled)), "calibrate": 0.2 * fitted}
    if pooled:
        units["stack"] = 0.3 * pooled
    if settings.deconvolve:
        units["deconvolve"] = 5.0
    if settings.joint:
        units["fit"] = (1.5 + 0.35 * fitted) * settings.joint.rounds * (settings.joint.steps + 1)
    if settings.paper:
        units["fit"] = (20 + 0.45 * fitted) * settings.paper.steps
    return {name: 0.23 * cost for name, cost in units.items()}


@dataclass(frozen=True)
class TiledStill:
    survey: StillFrames
    best: AlignedFrames
    tiles: list[Tile]
    settings: Settings
    stages: Stages
    work: Work
    device: torch.device

    def restore(self) -> Outcome:
        found, stacks = self._survey()
        blur, share = self._calibrate(found)
        pieces = enumerate(zip(self.tiles, stacks, self._pools(stacks), strict=True))
        pictures = self.work.share({f"tile-{n}": partial(self._restore, *piece, blur, share) for n, piece in pieces})
        hidden = sum(0 if stack.trust is None else float(1 - stack.trust.mean()) for stack in stacks) / len(stacks)
        picture = stitch(self.tiles, pictures, self.settings.tiles)
        return Outcome(picture, found, blur, hidden, share == 0, self.settings, self.stages.seconds)

    def _survey(self) -> tuple[list[Surveyed], list[StillStack]]:
        """The blur is read from patches that don't depend on the tiles, so that neither does the picture."""
        patches = self.best.richest(split(self.best.size, _PATCHES), _MOST_PATCHES)
        others = [] if patches == self.tiles else self.tiles
        registrations = len(patches) * (2 if self.survey.typical else 1) + len(others)

        def stack(view: AlignedCrops) -> tuple[StillStack, Tensor]:
            with self.stages.run("register", registrations):
                return stack_still(view.frames, self.settings.registration, view.shifts, view.trust)

        def stack_best(tile: Tile) -> StillStack:
            return stack(self.best.of(tile, self.device))[0]

        def sample(patch: Tile, typical: AlignedFrames | None) -> Surveyed:
            best = stack_best(patch) if typical else None
            view = (typical or self.best).of(patch, self.device)
            own, deviations = stack(view)
            with self.stages.run("calibrate", len(patches)):
                return Surveyed.of(view, own, deviations, best or own)

        typical = (
            self._views(self.survey.typical, self.survey.read(self.survey.typical)) if self.survey.typical else None
        )
        if typical:
            typical.mask_occlusions()
        found = self.work.share({f"patch-{n}": partial(sample, patch, typical) for n, patch in enumerate(patches)})
        del typical
        stacks = self.work.share({f"stack-{n}": partial(stack_best, tile) for n, tile in enumerate(others)})
        return found, stacks or [each.stack for each in found]

    def _calibrate(self, found: list[Surveyed]) -> tuple[Calibration, float]:
        """The fitted frames' blur, and the share of the sharpening that the air calls for."""
        d_over_r0, sampling = self.settings.d_over_r0, self.settings.sampling
        blur = calibrate([each.sample for each in found], d_over_r0, sampling)
        if self.survey.typical:
            blur = replace(blur, mtf=for_luckier(blur.mtf, *torch.stack([each.spectra for each in found]).mean(0)))
        if self.settings.paper or d_over_r0 is not None or sampling is not None:
            return blur, 1
        share = turbulent_share(torch.stack([each.shimmer for each in found]))
        return replace(blur, optics=replace(blur.optics, d_over_r0=share * blur.optics.d_over_r0)), share

    def _views(self, positions: list[int], frames: Iterator[Tensor]) -> AlignedFrames:
        return AlignedFrames([next(frames) for _ in positions], positions, self.survey.conditions, self.survey.tone)

    def _pools(self, stacks: list[StillStack]) -> Sequence[Pool | None]:
        """The jobs are runs of frames, not tiles, so that each frame is decoded once."""
        if not self.survey.pooled:
            return [None] * len(stacks)
        runs = np.array_split(self.survey.pooled, min(-(-len(self.survey.pooled) // _RUN), _MOST_RUNS))
        jobs = {f"pool-{n}": partial(self._pool, run.tolist(), stacks, len(runs)) for n, run in enumerate(runs)}
        backlog = iter(jobs.items())
        parts = (self.work.get(name, job, backlog) for name, job in jobs.items())
        return reduce(lambda pools, more: list(map(operator.add, pools, more)), parts)

    def _pool(self, run: list[int], stacks: list[StillStack], runs: int) -> list[Pool]:
        size, frames = min(max(_BATCH_PIXELS // stacks[0].count.numel(), 4), 32), self.survey.read(run)
        pools: list[Pool] = []
        with self.stages.run("stack", runs) as advance:
            for start in range(0, len(run), size):
                batch = run[start : start + size]
                views = self._views(batch, frames)
                for index, (tile, stack) in enumerate(zip(self.tiles, stacks, strict=True)):
                    view = views.of(tile, self.device)
                    pool = Pool.of(view.frames, self.settings.registration, view.shifts, view.trust, stack)
                    pools[index : index + 1] = [pools[index] + pool if start else pool]
                advance(len(batch) / len(run))
        return pools

    def _restore(self, tile: Tile, stack: StillStack, pool: Pool | None, blur: Calibration, share: float) -> Tensor:
        blend = PooledStack(stack, pool, blur.mtf) if pool else None
        image = blend.image if blend else stack.image
        sharp = self._as_published(tile) if self.settings.paper else self._sharpen(tile, stack, blend, blur)
        if sharp is not None:
            strength = share * self.settings.sharpen * (1 - overlays(self.best.of(tile, self.device).frames))
            image = image.lerp(sharp, strength)
        return blend.settle(image) if blend else image

    def _as_published(self, tile: Tile) -> Tensor:
        assert self.settings.paper
        with self.stages.run("fit") as advance:
            frames = self.best.of(tile, self.device).steadied()
            return fit_as_published(frames, self.settings.paper, self.settings.seed, advance)

    def _sharpen(self, tile: Tile, stack: StillStack, blend: PooledStack | None, blur: Calibration) -> Tensor | None:
        def amend(blurred: Tensor, noise: Tensor, mtf: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            # The fit takes a lone frame for exact.
            blurred, noise = blurred.lerp(to_opponent(stack.image), stack.alone), noise.lerp(stack.noise, stack.alone)
            if blend:
                blurred, noise, mtf = blend.amend(blurred, noise, mtf)
            return blurred, noise * blur.noise_gain, mtf

        if not self.settings.deconvolve:
            return None
        with self.stages.run("deconvolve"):
            sharp = deconvolve(*amend(to_opponent(stack.image), stack.noise, blur.mtf), stack.contrast)
        if self.settings.joint:
            with self.stages.run("fit") as advance:
                frames = self.best.of(tile, self.device).frames
                sharp = fit_jointly(frames, stack, blur.mtf, blur.optics, sharp, self.settings.joint, advance, amend)
        return from_opponent(sharp)
