"""The order of a restoration. Each stage takes the data of those before it, and runs once."""

from dataclasses import dataclass

import torch
from torch import Tensor

from turbulence.deblur.calibration import Sample
from turbulence.fusion.pooling import Pool
from turbulence.fusion.stacking import StillStack
from turbulence.preprocess.footage import Footage
from turbulence.progress import Tally
from turbulence.restoration.blend import blend
from turbulence.restoration.costs import stage_costs
from turbulence.restoration.estimate import BlurEstimate, Patch, estimate_blur
from turbulence.restoration.pieces import RestoredPieces, restore_pieces
from turbulence.restoration.prepare import PreparedFrames, prepare_frames
from turbulence.restoration.run import Run
from turbulence.settings import Settings
from turbulence.signal.filters import Nodes
from turbulence.tiling.work import Folder, Work

_STORED = (Patch, Sample, StillStack, Nodes, Pool)  # what the work folder may hold


@dataclass(frozen=True)
class Outcome:
    """What each stage gave."""

    frames: PreparedFrames
    estimate: BlurEstimate
    pieces: RestoredPieces
    picture: Tensor


def restore(
    footage: Footage, mask: Tensor | None, settings: Settings, folder: Folder | None, device: torch.device, tally: Tally
) -> Outcome:
    frames = prepare_frames(footage, mask, settings, tally)
    run = _start(frames, settings, folder, device, tally)
    estimate = estimate_blur(frames, run)
    pieces = restore_pieces(frames, estimate, run)
    return Outcome(frames, estimate, pieces, blend(frames, pieces))


def _start(
    frames: PreparedFrames, settings: Settings, folder: Folder | None, device: torch.device, tally: Tally
) -> Run:
    """Only the prepared frames tell which work this is, and how much."""
    still = frames.still
    costs = stage_costs(settings, len(still.fitted), len(still.pooled), frames.size)
    return Run(settings, device, Work(folder, [still.digest, settings], device, _STORED), tally, costs)
