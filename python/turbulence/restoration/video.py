"""`restore_video`: frames of a moving scene -> steady, sharp frames."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from turbulence.errors import InputError
from turbulence.media.clip import Region
from turbulence.pixels import Pictures, as_float, choose_device, require_bit_depth
from turbulence.preprocess.footage import Footage
from turbulence.preprocess.mask import MaskSource, read_mask
from turbulence.preprocess.remarks import BLANK, CORRUPT, REPEATED, counted, left_out_remarks
from turbulence.preprocess.sensor import Sensor
from turbulence.priors import load_priors
from turbulence.progress import Progress, Tally
from turbulence.restoration.findings import Findings
from turbulence.restoration.supervision import Supervision, supervising_footage
from turbulence.restoration.windowed.costs import part_costs
from turbulence.restoration.windowed.frames import VideoFrames
from turbulence.restoration.windowed.measures import summarise
from turbulence.restoration.windowed.schedule import Schedule
from turbulence.restoration.windowed.window import ShotBlur
from turbulence.settings import Settings, choose_convrt, choose_settings, for_video
from turbulence.tiling.work import Folder
from turbulence.torch_state import plain_torch

_EMPTY = (BLANK, CORRUPT, REPEATED)  # such frames hold no picture of their own, so a neighbour stands in


@dataclass(frozen=True)
class VideoRestoration(Findings):
    frames: Pictures
    """One for each frame that came in, in one array of the same kind, size and scale. It is empty given `write`."""
    d_over_r0: float | None
    sampling: float | None
    """Those of the longest shot. None where no blur was sought: with supervision, or if no shot has two frames."""
    cuts: list[int]
    """The first frame of each shot after the first."""


def expected_seconds(settings: Settings, count: int, shape: Sequence[int]) -> float:
    """How long `count` frames of (C, H, W) take on two CPU cores."""
    return sum(part_costs(settings, count, shape[1:]).values())


def _every_frame(video: VideoFrames, restored: Iterator[Tensor]) -> Iterator[Tensor]:
    """A frame for each that came in. A bad one that holds a picture may be a real event, and passes as it is."""
    owed, last = 0, None
    for position in range(len(video.footage)):
        owed, reason = owed + 1, video.bad.get(position)
        if reason is None:
            frame = last = next(restored)
        elif reason not in _EMPTY:
            frame = next(video.footage.read([position]))
        elif last is None:
            continue
        else:
            frame = last
        yield from [frame] * owed
        owed = 0


def _remarks(video: VideoFrames, left_out: dict[int, str], calm: int) -> list[str]:
    empty = {index: reason for index, reason in left_out.items() if reason in _EMPTY}
    odd = {index: reason for index, reason in left_out.items() if reason not in _EMPTY}
    remarks = [
        *left_out_remarks(empty, "Put a neighbour in the place of"),
        *left_out_remarks(odd, "Passed on, unrestored,"),
    ]
    if len(video.shots) > 1:
        remarks.append(f"Restored {len(video.shots)} shots apart.")
    if calm:
        where = f" in {counted(calm, 'shot')}" * (len(video.shots) > 1)
        remarks.append(f"Found no turbulence to undo{where}, so those frames were passed on.")
    if any((windows[0].shot.gains != 1).any() for windows in video.shots):
        remarks.append("Evened out a flickering exposure.")
    if video.sensor.hot_pixels:
        remarks.append(f"Mended {counted(video.sensor.hot_pixels, 'hot pixel')}.")
    return remarks + video.sensor.remarks


@plain_torch()
def restore_video(
    source: Pictures | Iterable[Pictures],
    *,
    preset: str | Settings = "default",
    frames: slice | None = None,
    roi: Region | None = None,
    mask: MaskSource | None = None,
    sharpen: float = 1.0,
    d_over_r0: float | None = None,
    sampling: float | None = None,
    supervision: Supervision | None = None,
    steps: int | None = None,
    lpips: bool | None = None,
    clip: bool | None = None,
    depth: bool | None = None,
    enhancer: bool | None = None,
    positive: str | None = None,
    negative: str | None = None,
    weights: str | os.PathLike[str] | None = None,
    bit_depth: int | None = None,
    tile: int | None = None,
    work: Folder | None = None,
    device: str | torch.device | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    write: Callable[[Pictures], object] | None = None,
) -> VideoRestoration:
    """One steady, sharp frame for each frame of `source`. Real motion stays, the camera's included.

    Args:
        source: NumPy (T, H, W[, C]), torch (T, C, H, W), or any iterable of such frames. Grey or RGB, as uint8,
            uint16 or floats with 1 as white.
        preset: "fast" and "default" steady and deconvolve. "paper" goes on to fit ConVRT as published.
            For experiments, it may be a changed copy of one of `turbulence.settings.PRESETS`.
        frames: Which frames to read.
        roi: The region to restore, as x, y, width, height.
        mask: A picture or its path, white over overlays to pass through, besides those that are found. It has the
            size of the whole frames, or of the region.
        sharpen: Scales the sharpening; 0 only steadies.
        d_over_r0: The turbulence's strength, if known.
        sampling: Pixels per lambda/D, if known.
        supervision: A per-frame restorer's frames, or the restorer, which is called once with each frame. The result
            follows these, and no blur is taken out of them.
        steps: Of ConVRT's fit, for each piece. Giving it, or switching a prior on, adds that fit to any preset.
        lpips, clip, depth, enhancer: The fit's priors. They are on in "paper", and otherwise off.
        positive, negative: CLIP's prompts.
        weights: A folder with the priors' weights. Without one they are downloaded.
        bit_depth: 8 or 16 gives integers of that depth, whatever came in.
        tile: The longest side of a piece, in pixels. It bounds the memory.
        work: A folder for finished pieces, from which the same call resumes, and through which several processes
            share it. Remove it once the result is safe.
        device: A torch device. The default is an NVIDIA GPU where there is one.
        seed: For the random start of ConVRT's fit. Nothing else draws.
        progress: Called with a stage's name and the share of the whole job that is done.
        write: Called with each frame as soon as it is finished. None is then kept, so any length fits in memory.

    Raises:
        InputError: Before any long work, for frames, options or priors that can't be used.

    >>> from turbulence import simulate
    >>> footage = simulate(torch.rand(1, 48, 64), d_over_r0=1, count=6)
    >>> restore_video(footage, preset="fast").frames.shape
    torch.Size([6, 1, 48, 64])
    """
    switches = {"lpips": lpips, "clip": clip, "depth": depth, "enhancer": enhancer}
    settings = choose_settings(preset, sharpen, d_over_r0, sampling, seed, tile)
    convrt = choose_convrt(settings.convrt, steps, switches, weights, positive, negative)
    settings = for_video(settings, convrt, supervised=supervision is not None)
    require_bit_depth(bit_depth)
    where = choose_device(device)
    priors = load_priors(settings.convrt.priors, where) if settings.convrt else None

    start, tally, kind = time.perf_counter(), Tally(progress, where), None
    if supervision is None:
        footage = raw = Footage(source, frames or slice(None), roi)
    else:
        footage, raw, kind = supervising_footage(supervision, source, frames or slice(None), roi)
    if not (indices := raw.indices):
        raise InputError("a video is restored from at least 1 frame, got 0")
    named = None if mask is None else read_mask(mask, raw.whole_size(), roi)
    sensor = Sensor.of(footage, settings.stillness, named)
    kind = (kind or footage.kind).with_depth(bit_depth)
    costs = part_costs(settings, len(footage), sensor.example.shape[1:])
    shares = {name: cost / sum(costs.values()) for name, cost in costs.items()}
    tally.seconds["read"] = time.perf_counter() - start
    tally.begin("read", shares["read"], 1)
    with tally.stages({"read": 1}).run("read") as advance:
        video = VideoFrames(footage, sensor, settings.windows, advance)

    schedule = Schedule(video, settings, priors, kind.dtype, work, where, tally)
    if not settings.supervised:
        schedule.calibrate(shares["calibrate"])
    like = kind.export(as_float(sensor.example))
    shape = (0 if write else len(footage), *like.shape)
    kept = like.new_empty(shape) if isinstance(like, Tensor) else np.empty(shape, like.dtype)
    for position, frame in enumerate(_every_frame(video, video.put_back(schedule.frames(shares["restore"])))):
        if write:
            write(kind.export(as_float(frame)))
        else:
            kept[position] = kind.export(as_float(frame))  # type: ignore[assignment]
    tally.finish("join")

    shots = [windows[0].shot.positions for windows in video.shots]
    blur, measures = (
        schedule.estimate.get(max(shots, key=len, default=[0])[0], ShotBlur()).blur,
        summarise(schedule.measures),
    )
    left_out = {indices[position]: reason for position, reason in video.bad.items()}
    return VideoRestoration(
        frames=kept,
        d_over_r0=blur.optics.d_over_r0 if blur else None,
        sampling=blur.optics.sampling if blur else None,
        tilt_rms=math.sqrt(measures.tilt_variance),
        noise=measures.noise,
        tilt_correlation=measures.correlation,
        cuts=[indices[positions[0]] for positions in shots[1:]],
        frames_used=[index for index in indices if index not in left_out],
        frames_read=len(indices),
        left_out=left_out,
        remarks=_remarks(video, left_out, sum(estimate.share == 0 for estimate in schedule.estimate.values())),
        seconds=tally.seconds,
        settings=settings,
        device=str(where),
    )
