"""Frames of a still scene -> one sharp picture: survey, split, restore each piece, stitch."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from turbulence.errors import InputError
from turbulence.fitting.colour import from_opponent, to_opponent
from turbulence.fitting.deconvolution import deconvolve
from turbulence.fitting.stacking import Stack, stack_frames
from turbulence.pixels import Pictures, as_float, choose_device
from turbulence.progress import Progress, Stages
from turbulence.settings import Settings, choose_settings
from turbulence.survey.calibration import Calibration, Sample, calibrate
from turbulence.survey.conditions import drop_ruined_frames, exposures, mend_stuck_pixels, picture_area
from turbulence.survey.selection import Region, select_frames
from turbulence.survey.tone import Tone
from turbulence.tiling.tiles import Tile, split, stitch
from turbulence.tmfs.joint import fit_jointly
from turbulence.tmfs.paper import fit_as_published
from turbulence.torch_state import plain_torch


@dataclass(frozen=True)
class Restoration:
    image: Pictures
    """Like one of the frames that came in: the same kind of array, size and scale."""
    d_over_r0: float
    sampling: float
    """Pixels per lambda/D. Like `d_over_r0`, it is estimated from the frames unless it was given."""
    tilt_rms: float
    """How far the frames move along one axis, in pixels."""
    noise: float
    """A frame's typical fine-grained deviation in brightness from the stack, as a share of white."""
    frames_used: list[int]
    frames_read: int
    seconds: dict[str, float]
    """Each stage's time."""
    settings: Settings
    device: str


def _costs(settings: Settings, frames: int) -> dict[str, float]:
    """The stages' times relative to one another, as measured on a CPU."""
    costs = {"register": 1.0 * frames, "calibrate": 0.2 * frames}
    if settings.deconvolve:
        costs["deconvolve"] = 5.0
    if settings.joint:
        costs["fit"] = (1.5 + 0.35 * frames) * settings.joint.rounds * (settings.joint.steps + 1)
    if settings.paper:
        costs["fit"] = (20 + 0.45 * frames) * settings.paper.steps
    return costs


def _survey_piece(frames: Tensor, settings: Settings, stages: Stages) -> tuple[Stack, Sample]:
    with stages.run("register"):
        stack, deviations = stack_frames(frames, settings.registration)
    with stages.run("calibrate"):
        return stack, Sample.of(frames, stack, deviations)


def _restore_piece(frames: Tensor, stack: Stack, blur: Calibration, settings: Settings, stages: Stages) -> Tensor:
    if settings.paper:
        with stages.run("fit") as advance:
            return fit_as_published(frames, settings.paper, settings.seed, advance)
    if not settings.deconvolve:
        return stack.image
    with stages.run("deconvolve"):
        sharp = deconvolve(to_opponent(stack.image), stack.noise, blur.mtf, stack.contrast)
    if settings.joint:
        with stages.run("fit") as advance:
            sharp = fit_jointly(frames, stack, blur.mtf, blur.optics, sharp, settings.joint, advance)
    return from_opponent(sharp)


@plain_torch()
def restore_image(
    source: Pictures | Iterable[Pictures],
    *,
    preset: str = "default",
    frames: slice | None = None,
    roi: Region | None = None,
    sharpen: float = 1.0,
    d_over_r0: float | None = None,
    sampling: float | None = None,
    bit_depth: int | None = None,
    device: str | torch.device | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Restoration:
    """One sharp picture of a still scene, with the frames' mean geometry and brightness.

    Args:
        source: NumPy (T, H, W[, C]), torch (T, C, H, W), or any iterable of such frames. Grey or RGB, as uint8,
            uint16 or floats with 1 as white.
        preset: "fast" registers, stacks and deconvolves. "default" then fits every frame. "paper" is TMFS as published.
        frames: Which frames to read.
        roi: The region to restore, as x, y, width, height.
        sharpen: Scales what the restoration adds to the stack; 0 gives the stack.
        d_over_r0: The turbulence's strength, if known.
        sampling: Pixels per lambda/D, if known.
        bit_depth: 8 or 16 gives integers of that depth, whatever came in.
        device: A torch device. The default is an NVIDIA GPU where there is one.
        seed: For the random start of "paper". The other presets draw nothing.
        progress: Called with a stage's name and the share of the whole job that is done.

    Raises:
        InputError: Before any long work, for frames or options that can't be used.

    >>> from turbulence import simulate
    >>> footage = simulate(torch.rand(1, 48, 64), d_over_r0=1, count=6)
    >>> restore_image(footage, preset="fast").image.shape
    torch.Size([1, 48, 64])
    """
    settings, where = choose_settings(preset, sharpen, d_over_r0, sampling, seed), choose_device(device)
    if bit_depth not in (None, 8, 16):
        raise InputError(f"bit depth must be 8 or 16, got {bit_depth}")
    start = time.perf_counter()
    if progress:
        progress("read", 0)
    footage = drop_ruined_frames(select_frames(source, frames or slice(None), roi, settings.most_frames))
    tone = Tone.of(footage.frames)
    area = Tile(*picture_area(footage.frames, tone.span))
    pictures = area.of(footage.frames)
    exposure, tiles = exposures(pictures).to(where), split(pictures.shape[-2:], settings.tiles)
    stages = Stages(_costs(settings, len(pictures)), len(tiles), progress, where)
    stages.seconds["read"] = time.perf_counter() - start

    def frames_of(tile: Tile) -> Tensor:
        return mend_stuck_pixels(tone.stretch(as_float(tile.of(pictures).to(where)) / exposure))

    stacks, samples = zip(*(_survey_piece(frames_of(tile), settings, stages) for tile in tiles), strict=True)
    blur = calibrate(samples, d_over_r0, sampling)
    pieces = [
        torch.lerp(stack.image, _restore_piece(frames_of(tile), stack, blur, settings, stages), float(sharpen))
        for tile, stack in zip(tiles, stacks, strict=True)
    ]
    image = as_float(footage.frames[0]).to(where, copy=True)  # for the bars, if any
    area.of(image).copy_(tone.undo(stitch(tiles, pieces, settings.tiles)))

    variance = max(stacks, key=lambda stack: stack.contrast).noise[0].median() * len(pictures)
    return Restoration(
        image=footage.kind.with_depth(bit_depth).export(image),
        d_over_r0=blur.optics.d_over_r0,
        sampling=blur.optics.sampling,
        tilt_rms=torch.stack([stack.flow.square().mean() for stack in stacks]).mean().sqrt().item(),
        noise=variance.sqrt().item() * tone.span,
        frames_used=footage.indices,
        frames_read=footage.count,
        seconds=stages.seconds,
        settings=settings,
        device=str(where),
    )
