"""The third stage: each tile is registered, stacked and sharpened. Each step is a job that processes can share."""

from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from turbulence.deblur.blur_map import blur_map
from turbulence.deblur.deconvolution import Detail, deconvolve
from turbulence.deblur.joint_fit import fit_jointly
from turbulence.fusion.pooling import Pool, PooledStack
from turbulence.fusion.stacking import StillStack
from turbulence.progress import Stages
from turbulence.restoration.aligned_crops import AlignedCrops
from turbulence.restoration.costs import piece_costs
from turbulence.restoration.estimate import BlurEstimate
from turbulence.restoration.pooled_frames import pool_frames
from turbulence.restoration.prepare import PreparedFrames
from turbulence.restoration.run import Run
from turbulence.signal.colour import from_opponent, to_opponent
from turbulence.tiling.tiles import Tile, TileSettings, split, within_memory
from turbulence.tmfs.paper import fit_as_published


@dataclass(frozen=True)
class RestoredPieces:
    tiling: TileSettings
    """The settings' own, unless a GPU could hold only smaller tiles."""
    tiles: list[Tile]
    pictures: list[Tensor]
    """(C, H, W) in [0, 1]."""
    hidden: float
    """The share of the fitted frames' pixels that were left out."""


def restore_pieces(frames: PreparedFrames, estimate: BlurEstimate, run: Run) -> RestoredPieces:
    def costs(tiling: TileSettings) -> dict[str, float]:
        tiles, still = split(frames.size, tiling), frames.still
        return piece_costs(run.settings, len(still.fitted), len(still.pooled), tiles, stacked=tiles == estimate.places)

    def attempt(tiling: TileSettings) -> RestoredPieces:
        tiles = split(frames.size, tiling)
        return _Tiles(frames, estimate, run, run.tally.stages(costs(tiling), len(tiles)), tiling, tiles).restore()

    run.begin("restore", costs(run.settings.tiles))
    return within_memory(attempt, run.settings.tiles)


@dataclass(frozen=True)
class _Tiles:
    """A job's name holds the number of tiles, since a process whose GPU is full goes on with more of them."""

    frames: PreparedFrames
    estimate: BlurEstimate
    run: Run
    stages: Stages
    tiling: TileSettings
    tiles: list[Tile]

    def restore(self) -> RestoredPieces:
        stacks = self._stacks()
        pools = pool_frames(self.frames.still, self.tiles, stacks, self.run, self.stages)
        pieces = enumerate(zip(self.tiles, stacks, pools, strict=True))
        jobs = {f"tile-{len(self.tiles)}-{index}": partial(self._restore, *piece) for index, piece in pieces}
        hidden = sum(0 if stack.trust is None else float(1 - stack.trust.mean()) for stack in stacks) / len(stacks)
        return RestoredPieces(self.tiling, self.tiles, self.run.work.share(jobs), hidden)

    def _stacks(self) -> list[StillStack]:
        if self.tiles == self.estimate.places:
            return [patch.stack for patch in self.estimate.patches]
        jobs = {f"stack-{len(self.tiles)}-{index}": partial(self._stack, tile) for index, tile in enumerate(self.tiles)}
        return self.run.work.share(jobs)

    def _crops(self, tile: Tile) -> AlignedCrops:
        return self.frames.fitted.of(tile, self.run.device)

    def _stack(self, tile: Tile) -> StillStack:
        with self.stages.run("register"):
            return self._crops(tile).stack(self.run.settings.registration)[0]

    def _restore(self, tile: Tile, stack: StillStack, pool: Pool | None) -> Tensor:
        pooled = PooledStack(stack, pool, self.estimate.blur.mtf) if pool else None
        image = pooled.image if pooled else stack.image
        if (sharp := self._sharpen(tile, stack, pooled)) is not None:
            strength = self.estimate.share * self.run.settings.sharpen
            image = image.lerp(sharp, strength)
        return pooled.settle(image) if pooled else image

    def _sharpen(self, tile: Tile, stack: StillStack, pooled: PooledStack | None) -> Tensor | None:
        settings, blur = self.run.settings, self.estimate.blur
        if settings.tmfs:
            with self.stages.run("fit") as advance:
                return fit_as_published(self._crops(tile).steadied(), settings.tmfs, settings.seed, advance)
        if not settings.deconvolve:
            return None
        black, detail, image = self.frames.still.tone.black, Detail.of(stack.image), to_opponent(stack.image)

        def sharpened(
            blurred: Tensor, noise: Tensor, mtf: Tensor, lucky: Tensor | None = None, power: float = 1
        ) -> Tensor:
            # The fit takes a lone frame for exact.
            blurred, noise = blurred.lerp(image, stack.alone), noise.lerp(stack.noise, stack.alone)
            if pooled:
                blurred, noise, mtf = pooled.amend(blurred, noise, mtf)
            return deconvolve(
                from_opponent(blurred), noise, replace(blur, mtf=mtf**power), black, detail, lucky, settings.quick
            )

        with self.stages.run("deconvolve"):
            shares = blur_map(stack, self.estimate.measures, settings.blur_map)
            sharp = {power: sharpened(image, stack.noise, blur.mtf, stack.lucky, power) for power in shares}
        if settings.joint and 1 in sharp and blur.linear:  # the fit mixes values, and not light
            with self.stages.run("fit") as advance:
                data = self._crops(tile).frames, stack, blur.mtf, blur.optics, sharp[1]
                sharp[1] = sharp[1].lerp(fit_jointly(*data, settings.joint, advance, sharpened), settings.joint.share)
        return torch.stack([sharp[power] * share for power, share in shares.items()]).sum(0)
