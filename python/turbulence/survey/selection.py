"""One pass over the footage that checks every frame and keeps the sharpest."""

import heapq
import itertools
import sys
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from turbulence.errors import InputError
from turbulence.pixels import Kind, Pictures, as_float, as_tensor

SMALLEST_SIDE = 16
Region = tuple[int, int, int, int]


@dataclass(frozen=True)
class Footage:
    frames: Tensor  # (T, C, H, W), in the type of number that they came in
    indices: list[int]  # of those frames in the source
    count: int  # of the frames that were read
    kind: Kind


def _numbered(source: Iterable[Pictures], frames: slice) -> Iterable[tuple[int, Pictures]]:
    if isinstance(source, np.ndarray | Tensor):
        if source.ndim not in ((4,) if isinstance(source, Tensor) else (3, 4)):
            raise InputError(f"frames must be NumPy (T, H, W[, C]) or torch (T, C, H, W), got {tuple(source.shape)}")
    elif isinstance(source, str | bytes) or not isinstance(source, Iterable):
        raise InputError(f"frames must be an array or an iterable of arrays, got {type(source).__name__}")
    if min(frames.start or 0, frames.stop or 0) < 0 or (frames.step is not None and frames.step < 1):
        raise InputError(f"frames must count forwards from 0, got {frames}")
    select = getattr(source, "select", None)
    if select and not isinstance(source, Tensor):  # a clip, which need not decode the other frames
        return zip(range(sys.maxsize)[frames], select(frames), strict=False)
    return itertools.islice(enumerate(source), frames.start, frames.stop, frames.step)


def _crop(frame: Tensor, roi: Region | None) -> Tensor:
    _, height, width = frame.shape
    x, y, w, h = roi or (0, 0, width, height)
    if min(x, y) < 0 or x + w > width or y + h > height:
        raise InputError(f"the region {x},{y},{w},{h} (X,Y,W,H) reaches outside the {width} x {height} frames")
    if min(w, h) < SMALLEST_SIDE:
        raise InputError(f"{w} x {h} is too small to restore: each side needs at least {SMALLEST_SIDE} pixels")
    return frame[:, y : y + h, x : x + w].contiguous()


def _describe(frame: Tensor) -> str:
    channels, height, width = frame.shape
    return f"{width} x {height} {'grey' if channels == 1 else 'RGB'} {str(frame.dtype).removeprefix('torch.')}"


def _sharpness(frame: Tensor) -> float:
    """The rms step between blocks of 2 x 2 pixels, which noise sways less than that between pixels."""
    blocks = F.avg_pool2d(frame.mean(0, keepdim=True), 2).double()
    return (blocks.diff(dim=1).square().mean() + blocks.diff(dim=2).square().mean()).sqrt().item()


def select_frames(source: Iterable[Pictures], frames: slice, roi: Region | None, limit: int) -> Footage:
    """The `limit` sharpest of the chosen frames, in their order. The others are let go as it reads."""
    best: list[tuple[float, int, Tensor]] = []
    count = 0
    for index, picture in _numbered(source, frames):
        frame = as_tensor(picture)
        if count == 0:
            kind, first = Kind.of(picture), _describe(frame)
        if _describe(frame) != first:
            raise InputError(f"frame {index} is {_describe(frame)}, but the frames before it are {first}")
        frame = _crop(frame, roi)
        values = as_float(frame)
        if not values.isfinite().all():
            raise InputError(f"frame {index} holds NaN or infinite values")
        keep = heapq.heappush if len(best) < limit else heapq.heappushpop
        keep(best, (_sharpness(values), -index, frame))
        count += 1
    if count < 2:
        raise InputError(f"a still is restored from at least 2 frames, got {count}")
    best.sort(key=lambda entry: -entry[1])
    return Footage(torch.stack([frame for *_, frame in best]), [-index for _, index, _ in best], count, kind)
