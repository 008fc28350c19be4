"""Frames of a still scene -> one sharp picture: survey, split, restore each piece, stitch."""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import torch

from turbulence.errors import InputError
from turbulence.media.clip import Region
from turbulence.motion.tilt_statistics import tilt_correlation
from turbulence.pixels import Pictures, as_float, choose_device, require_bit_depth
from turbulence.preprocess.footage import Footage
from turbulence.preprocess.still import StillFrames
from turbulence.progress import Progress, Stages
from turbulence.restoration.aligned_crops import AlignedFrames
from turbulence.restoration.findings import Findings
from turbulence.restoration.still_tiles import KINDS, Outcome, TiledStill, costs
from turbulence.settings import Settings, choose_settings
from turbulence.tiling.tiles import Tile, TileSettings, split, within_memory
from turbulence.tiling.work import Folder, Work
from turbulence.torch_state import plain_torch

_READING = 0.02  # seconds for a million pixels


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
    tiles = split(shape[-2:], settings.tiles)
    pixels = sum(math.prod(tile.size) for tile in tiles)
    reading = _READING * count * math.prod(shape[-2:])
    return (reading + sum(costs(settings, fitted, used - fitted).values()) * pixels) / 1e6


def _read_best(survey: StillFrames) -> tuple[StillFrames, AlignedFrames]:
    """The frames to fit, and the survey without any that prove, side by side, to be corrupt in part."""
    frames = dict(zip(survey.fitted, survey.read(survey.fitted), strict=True))

    def views() -> tuple[AlignedFrames, list[int]]:
        fitted = survey.fitted * (2 if len(survey.fitted) == 1 else 1)  # a lone valid frame comes back as it is
        best = AlignedFrames([frames[position] for position in fitted], fitted, survey.conditions, survey.tone)
        return best, [fitted[index] for index in best.mask_occlusions()]

    best, spoilt = views()
    if spoilt:
        survey = survey.without(spoilt)
        best, _ = views()
    return survey, best


def _remarks(survey: StillFrames, outcome: Outcome) -> list[str]:
    said, shift = survey.remarks, survey.conditions.shift[survey.conditions.valid]
    if shift.square().mean().sqrt() > 1 + 1.5 * outcome.tilt_rms:
        said.append(f"Followed the camera, which moved up to {shift.norm(dim=1).max():.0f} pixels from its mean view.")
    if outcome.hidden >= 0.0005:
        said.append(f"Left out {outcome.hidden:.1%} of the pixels, where the scene was hidden or overexposed.")
    if outcome.calm:
        said.append("Found no turbulence to undo, so the frames were only stacked.")
    return said


@plain_torch()
def restore_image(
    source: Pictures | Iterable[Pictures],
    *,
    preset: str | Settings = "default",
    frames: slice | None = None,
    roi: Region | None = None,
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
    settings = choose_settings(preset, sharpen, d_over_r0, sampling, seed, tile)
    settings, where = replace(settings, selection=replace(settings.selection, keep=keep)), choose_device(device)
    require_bit_depth(bit_depth)
    start = time.perf_counter()
    with torch.profiler.record_function("read"):
        footage = Footage(source, frames or slice(None), roi)
        if len(footage) < 2:
            raise InputError(f"a still is restored from at least 2 frames, got {len(footage)}")
        next(footage.salvage([0]))  # refuses a wrong size or region before any progress is told
        if progress:
            progress("read", 0)
        survey, best = _read_best(StillFrames.of(footage, settings.selection))
    reading = time.perf_counter() - start

    def attempt(tiling: TileSettings) -> Outcome:
        chosen, tiles = replace(settings, tiles=tiling), split(best.size, tiling)
        stages = Stages(costs(chosen, len(survey.fitted), len(survey.pooled)), len(tiles), progress, where)
        pieces = Work(work, [survey.digest, chosen], where, KINDS)
        return TiledStill(survey, best, tiles, chosen, stages, pieces, where).restore()

    outcome = within_memory(attempt, settings.tiles)
    if progress:  # pieces that were done before, or elsewhere, have not been counted
        progress(list(outcome.seconds)[-1] if outcome.seconds else "read", 1)
    image = as_float(survey.sensor.example).to(where, copy=True)  # for the bars, if any
    Tile(*survey.sensor.area).of(image).copy_(survey.tone.undo(outcome.picture))
    richest = max(outcome.patches, key=lambda each: each.sample.detail)
    return Restoration(
        image=survey.footage.kind.with_depth(bit_depth).export(image),
        d_over_r0=outcome.blur.optics.d_over_r0,
        sampling=outcome.blur.optics.sampling,
        tilt_rms=outcome.tilt_rms,
        tilt_correlation=tilt_correlation(richest.tilt, richest.stack.nodes.spacing),
        noise=(richest.stack.noise[0] * richest.stack.count[0]).median().sqrt().item() * survey.tone.span,
        frames_used=survey.numbers(survey.fitted + survey.pooled),
        frames_fitted=survey.numbers(survey.fitted),
        frames_read=len(survey.footage),
        left_out=survey.left_out,
        remarks=_remarks(survey, outcome),
        seconds={"read": reading} | outcome.seconds,
        settings=outcome.settings,
        device=str(where),
    )
