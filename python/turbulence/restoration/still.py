"""`restore_image`: frames of a still scene -> one sharp picture."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import torch

from turbulence.errors import InputError
from turbulence.media.clip import Region
from turbulence.motion.tilt_statistics import tilt_correlation
from turbulence.pixels import Pictures, choose_device, require_bit_depth
from turbulence.preprocess.footage import Footage
from turbulence.preprocess.mask import MaskSource, read_mask
from turbulence.progress import Progress, Tally
from turbulence.restoration.costs import reading_cost, stage_costs
from turbulence.restoration.driver import Outcome, restore
from turbulence.restoration.findings import Findings
from turbulence.settings import Settings, choose_settings, for_still
from turbulence.tiling.work import Folder
from turbulence.torch_state import plain_torch


@dataclass(frozen=True)
class Restoration(Findings):
    image: Pictures
    """Like one of the frames that came in: the same kind of array, size and scale."""
    d_over_r0: float
    sampling: float
    """Pixels per lambda/D. Like `d_over_r0`, it is estimated from the frames unless it was given."""
    frames_fitted: list[int]
    """The best of `frames_used`. The others were only stacked."""


def expected_seconds(settings: Settings, count: int, shape: Sequence[int]) -> float:
    """Roughly how long `count` frames of shape (C, H, W) take on two CPU cores."""
    used = settings.selection.count_used(count)
    fitted = min(used, settings.selection.fitted)
    return reading_cost(count, shape[-2:]) + sum(stage_costs(settings, fitted, used - fitted, shape[-2:]).values())


def _remarks(outcome: Outcome) -> list[str]:
    still, hidden = outcome.frames.still, outcome.pieces.hidden
    said, shift = still.remarks, still.conditions.shift[still.conditions.valid]
    if shift.square().mean().sqrt() > 1 + 1.5 * outcome.estimate.tilt_rms * still.reduction:
        said.append(f"Followed the camera, which moved up to {shift.norm(dim=1).max():.0f} pixels from the view shown.")
    if hidden >= 0.0005:
        said.append(f"Left out {hidden:.1%} of the pixels, where the scene was hidden or overexposed.")
    if still.reduction > 1:
        said.append(f"Restored the frames {still.reduction:.1f} times smaller, at the scale of their finest detail.")
    if outcome.estimate.share == 0:
        said.append("Found no turbulence to undo, so the frames were only stacked.")
    return said


@plain_torch()
def restore_image(
    source: Pictures | Iterable[Pictures],
    *,
    preset: str | Settings = "default",
    frames: slice | None = None,
    roi: Region | None = None,
    mask: MaskSource | None = None,
    keep: float | None = None,
    tile: int | None = None,
    sharpen: float = 1.0,
    d_over_r0: float | None = None,
    sampling: float | None = None,
    bit_depth: int | None = None,
    device: str | torch.device | None = None,
    seed: int = 0,
    work: Folder | None = None,
    progress: Progress | None = None,
) -> Restoration:
    """One sharp picture of a still scene, with the frames' mean geometry and brightness.

    Args:
        source: NumPy (T, H, W[, C]), torch (T, C, H, W), or any iterable of such frames. Grey or RGB, as uint8,
            uint16 or floats with 1 as white.
        preset: "fast" registers, stacks and deconvolves. "default" then fits every frame. "paper" is TMFS as published.
            For experiments, it may be a changed copy of one of `turbulence.settings.PRESETS`.
        frames: Which frames to read.
        roi: The region to restore, as x, y, width, height.
        mask: A picture or its path, white over overlays to pass through, besides those that are found. It has the
            size of the whole frames, or of the region.
        keep: The share of the valid frames to use, the sharpest first. The default is half, but at least 64 frames.
        tile: The longest side of a tile, in pixels. Smaller tiles take less memory and more time.
        sharpen: Scales what the restoration adds to the stack; 0 gives the stack.
        d_over_r0: The turbulence's strength, if known.
        sampling: Pixels per lambda/D, if known.
        bit_depth: 8 or 16 gives integers of that depth, whatever came in.
        device: A torch device. The default is an NVIDIA GPU where there is one.
        seed: For the random start of "paper". The other presets draw nothing.
        work: A folder for finished pieces, so that a call can resume and processes can share one. It is left in place.
        progress: Called with a stage's name and the share of the whole job that is done.

    Raises:
        InputError: Before any long work, for frames or options that can't be used.

    >>> from turbulence import simulate
    >>> footage = simulate(torch.rand(1, 48, 64), d_over_r0=1, count=6)
    >>> restore_image(footage, preset="fast").image.shape
    torch.Size([1, 48, 64])
    """
    settings = for_still(choose_settings(preset, sharpen, d_over_r0, sampling, seed, tile), keep)
    where = choose_device(device)
    require_bit_depth(bit_depth)
    start, tally = time.perf_counter(), Tally(progress, where)
    footage = Footage(source, frames or slice(None), roi)
    if len(footage) < 2:
        raise InputError(f"a still is restored from at least 2 frames, got {len(footage)}")
    next(footage.salvage([0]))  # refuses a wrong size or region before any progress is told
    named = None if mask is None else read_mask(mask, footage.whole_size(), roi)
    tally.seconds["read"] = time.perf_counter() - start

    outcome = restore(footage, named, settings, work, where, tally)
    tally.finish(list(tally.seconds)[-1])  # pieces that were done before, or elsewhere, have not been counted

    still, estimate = outcome.frames.still, outcome.estimate
    richest = max(estimate.patches, key=lambda patch: patch.sample.detail)
    return Restoration(
        image=footage.kind.with_depth(bit_depth).export(outcome.picture),
        d_over_r0=estimate.blur.optics.d_over_r0,
        sampling=settings.sampling or estimate.blur.optics.sampling * still.reduction,
        tilt_rms=estimate.tilt_rms * still.reduction,
        tilt_correlation=tilt_correlation(richest.tilt, richest.stack.nodes.spacing * still.reduction),
        noise=(richest.stack.noise[0] * richest.stack.count[0]).median().sqrt().item()
        * still.tone.span
        * still.reduction,
        frames_used=still.numbers(still.fitted + still.pooled),
        frames_fitted=still.numbers(still.fitted),
        frames_read=len(footage),
        left_out=still.left_out,
        remarks=_remarks(outcome),
        seconds=tally.seconds,
        settings=replace(settings, tiles=outcome.pieces.tiling),
        device=str(where),
    )
