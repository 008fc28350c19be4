"""How the thumbnails of a still scene differ from a key one: in position, in exposure, and in what is left."""

from dataclasses import dataclass, fields
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from turbkern import warp
from turbulence.motion.shifts import fine_shifts
from turbulence.optics.resampling import clearance
from turbulence.preprocess.frame_statistics import FrameStatistics
from turbulence.signal.filters import luma, smooth

_PROBES = 7  # frames from which the key is chosen
_BATCH = 32
_MATCHED = 0.3  # a weaker correlation is chance
_FLICKER = 0.25  # a place whose brightness changes by less may show the exposure
_BLOCKS = 8  # along each side; turbulence hardly changes their brightness


@dataclass(frozen=True)
class KeyFrameMatch:
    shift: Tensor  # (T, 2): the flow, in cells, that lays a frame on the key
    likeness: Tensor  # (T,): the correlation of their detail
    mean: Tensor  # (T, C) over what they share
    key_mean: Tensor  # (T, C)
    contrast: Tensor  # (T,), relative to the key's
    mismatch: Tensor  # (T,): their rms difference at equal mean and contrast, relative to that contrast
    errors: Tensor  # (T, 3): the same in large blocks: as shot, with a gain taken out, and with an offset too
    local: Tensor  # (T, blocks): the mean square behind `mismatch`, in each block

    def __getitem__(self, frames: slice | Tensor) -> Self:
        return type(self)(*(getattr(self, field.name)[frames] for field in fields(self)))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*(torch.cat([getattr(part, field.name) for part in parts]) for field in fields(cls)))


def _standard(pictures: Tensor) -> Tensor:
    centred = pictures - pictures.mean((-2, -1), keepdim=True)
    return centred / centred.abs().amax((-3, -2, -1), keepdim=True).clamp(min=1e-30)


def _compare(thumbnails: Tensor, clipped: Tensor, key: Tensor, key_clipped: Tensor) -> KeyFrameMatch:
    shift, likeness = fine_shifts(luma(_standard(thumbnails)), luma(_standard(key)))
    shift = shift * (likeness > _MATCHED)[:, None]
    flow = shift[..., None, None].expand(-1, -1, *key.shape[1:])
    zero, unit = key.mean(), (key.max() - key.min()).clamp(min=1e-30)
    moved = warp(smooth(torch.cat([(thumbnails - zero) / unit, clipped[:, None].float()], 1), 1), flow, mode="bilinear")
    moved, spoilt, fixed = moved[:, :-1], moved[:, -1:] + smooth(key_clipped.float(), 1), smooth((key - zero) / unit, 1)
    inside = F.pad(torch.ones_like(key[0, 1:-1, 1:-1]), (1, 1, 1, 1)) * (clearance(flow) >= 1)
    black = -zero / unit
    usable = inside * ((spoilt < 0.05) + 1e-3)

    def average(values: Tensor, weights: Tensor) -> Tensor:
        return (values * weights).sum((2, 3), keepdim=True) / weights.sum((2, 3), keepdim=True)

    def robust(squares: Tensor, weights: Tensor) -> Tensor:
        return usable / (1 + squares / (3 * average(squares.sqrt(), weights) + 1e-6) ** 2).square()

    # Each round gives less weight to whatever crosses the scene. A large thing would pass for a change of contrast.
    weight, change, allowed = usable, moved - fixed, _FLICKER * (moved.minimum(fixed) - black).abs()
    for _ in range(3):
        weight = robust(luma(F.relu((change - average(change, weight)).abs() - allowed).square()), weight)
    for _ in range(3):
        mean, key_mean = average(moved, weight), average(fixed, weight)
        own, keys = moved - mean, fixed - key_mean
        spread, key_spread = (average(luma(one.square()), weight).sqrt() + 1e-6 for one in (own, keys))
        left = own * (key_spread / spread) - keys
        squares = luma(left.square())
        weight = robust(squares, weight)

    scaled = ((moved - black) * ((key_mean - black) / (mean - black))).nan_to_num(0, 0, 0) + black
    blocks = F.adaptive_avg_pool2d(torch.cat([moved - fixed, scaled - fixed, left], 1) * weight, _BLOCKS)
    return KeyFrameMatch(
        shift=shift,
        likeness=likeness,
        mean=(mean * unit + zero).flatten(1),
        key_mean=(key_mean * unit + zero).flatten(1),
        contrast=(spread / key_spread).flatten(),
        mismatch=(average(squares, inside) / average(luma(keys.square()), inside).clamp(min=1e-12)).sqrt().flatten(),
        errors=blocks.view(len(blocks), 3, -1).square().mean(2).sqrt(),
        local=F.adaptive_avg_pool2d(squares * inside, _BLOCKS).flatten(1),
    )


def _choose_key(statistics: FrameStatistics) -> int:
    """Of a few frames, the one that has the most in common with the others."""
    candidates = (~statistics.repeats & (statistics.high > statistics.low)).nonzero()[:, 0]
    if not len(candidates):
        return int(statistics.intact.nonzero()[0])
    probes = candidates[((torch.arange(_PROBES) + 0.5) * len(candidates) / _PROBES).long()].unique().tolist()
    pictures = luma(_standard(statistics.thumbnails[probes]))
    size = torch.tensor(pictures.shape[:1:-1])
    matches = (fine_shifts(pictures, picture) for picture in pictures)
    scores = [
        ((likeness > _MATCHED) * likeness * (1 - shift.abs() / size).prod(1)).sum() for shift, likeness in matches
    ]
    return probes[int(torch.stack(scores).argmax())]


def _follow(statistics: FrameStatistics, first: int, positions: range) -> list[KeyFrameMatch]:
    """Compares frames with the `first`. When the camera has drifted off for good, a nearer frame stands in for it."""
    key, key_clipped = statistics.thumbnails[[first]][0], statistics.clipped[[first]][0]
    size, origin, parts = torch.tensor(key.shape[:0:-1]), torch.zeros(2), []
    while positions:
        thumbnails, clipped = statistics.thumbnails[positions[:_BATCH]], statistics.clipped[positions[:_BATCH]]
        part = _compare(thumbnails, clipped, key, key_clipped)
        matched, far = part.likeness > 0.6, (part.shift.abs() > size / 4).any(1)
        never_back = (matched & ~far).flip(0).cumsum(0).flip(0) == 0
        drifted = (matched & far & never_back).nonzero()[:, 0].tolist()
        part = part[: drifted[0] + 1] if drifted else part
        part.shift.add_(origin)
        if drifted:
            at = drifted[0]
            key = (thumbnails[at] - part.mean[at, :, None, None]) / part.contrast[at] + part.key_mean[at, :, None, None]
            key_clipped, origin = clipped[at], part.shift[at]
        parts.append(part)
        positions = positions[len(part.shift) :]
    return parts


def compare_frames(statistics: FrameStatistics) -> tuple[KeyFrameMatch, int]:
    """Every frame against the key, and the key's position."""
    key = _choose_key(statistics)
    earlier, later = range(key - 1, -1, -1), range(key, len(statistics))
    outwards = KeyFrameMatch.join(_follow(statistics, key, earlier) + _follow(statistics, key, later))
    return outwards[torch.tensor([*earlier, *later]).argsort()], key
