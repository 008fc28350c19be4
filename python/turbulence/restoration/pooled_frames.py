"""The frames of a long still that are not held: streamed past every tile's stack, in runs that processes can share."""

import operator
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from turbulence.fusion.pooling import Pool
from turbulence.fusion.stacking import StillStack
from turbulence.preprocess.still import StillFrames
from turbulence.progress import Stages
from turbulence.restoration.aligned_crops import AlignedFrames
from turbulence.restoration.run import Run
from turbulence.tiling.tiles import Tile

_BATCH_PIXELS = 1 << 20  # of one tile, over the frames that are pooled at once
_JOB, _MOST_JOBS = 64, 16  # frames in one job, unless that makes more jobs than this


def pool_frames(
    still: StillFrames, tiles: Sequence[Tile], stacks: Sequence[StillStack], run: Run, stages: Stages
) -> Sequence[Pool | None]:
    """Each tile's pool, if any frames are pooled. The jobs are not tiles, so that each frame is decoded once."""
    if not still.pooled:
        return [None] * len(tiles)
    parts = np.array_split(still.pooled, min(-(-len(still.pooled) // _JOB), _MOST_JOBS))
    size = min(max(_BATCH_PIXELS // stacks[0].count.numel(), 4), 32)

    def pool(positions: list[int]) -> list[Pool]:
        frames = still.read(positions)
        pools: list[Pool] = []
        with stages.run("stack", len(parts)) as advance:
            for start in range(0, len(positions), size):
                batch = positions[start : start + size]
                aligned = AlignedFrames(still, batch, [next(frames) for _ in batch])
                for index, (tile, stack) in enumerate(zip(tiles, stacks, strict=True)):
                    crops = aligned.of(tile, run.device)
                    more = Pool.of(crops.frames, run.settings.registration, crops.shifts, crops.trust, stack)
                    pools[index : index + 1] = [pools[index] + more if start else more]
                advance(len(batch) / len(positions))
        return pools

    jobs = {f"pool-{len(tiles)}-{index}": partial(pool, part.tolist()) for index, part in enumerate(parts)}
    backlog = iter(jobs.items())
    done = (run.work.get(name, job, backlog) for name, job in jobs.items())
    return reduce(lambda pools, more: list(map(operator.add, pools, more)), done)
