"""The one pass over every frame, which keeps a thumbnail and a few statistics of each."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from turbulence.pixels import as_float
from turbulence.preprocess.footage import Footage
from turbulence.preprocess.sensor import Sensor
from turbulence.preprocess.spool import Spool
from turbulence.preprocess.tone import Tone
from turbulence.progress import Advance
from turbulence.signal.filters import differences, smooth

_THUMBNAIL = 64  # its shorter side, or up to twice that
_LARGEST_CELL = 12  # pixels
_BLOCKS = 12  # along each side
_BATCH = 64
_EMPTY = 0.1  # of the geometric mean of the usual and the greatest squared slope: under it, a place is empty sky


def _rms_step(picture: Tensor) -> float:
    return sum(float(picture.diff(dim=axis).square_().mean()) for axis in (1, 2)) ** 0.5


def _edge_energy(picture: Tensor, lag: int, weight: Tensor) -> float:
    """The weighted product of each step over `lag` pixels with the one beside it, which has other noise."""
    energy = 0.0
    for one, weights in (picture, weight), (picture.mT, weight.mT):
        steps = one[:, lag:] - one[:, :-lag]
        energy += float((steps[..., 1:] * steps[..., :-1]).mul_(weights[:, lag:, 1:]).mean())
    return max(energy, 1e-18)


def _sharpness(blocks: Tensor, coarse: Tensor) -> float:
    """From (1, h, w) pictures, one 4 times as coarse as the other. Empty sky shows only noise, and does not count."""
    energy = smooth(differences(coarse).square().sum(0), 1.5)
    weight = 1 / (1 + (_EMPTY**2 * energy.mean() * energy.max() + 1e-30) / energy.square())
    weight = F.interpolate(weight[None], blocks.shape[1:])[0]
    return (_edge_energy(blocks, 1, weight) / _edge_energy(blocks, 4, weight)) ** 0.5


def _pool(picture: Tensor, cell: int) -> Tensor:
    """The means of a (C, H, W) picture's squares. Rows first, which is several times faster than `avg_pool2d`."""
    channels, height, _ = picture.shape
    rows = picture[:, : height - height % cell].reshape(channels, height // cell, cell, -1).sum(2)
    return F.avg_pool1d(rows, cell, cell) / cell


@dataclass(frozen=True)
class FrameStatistics:
    """Each (T,) tensor has one number for each position in the footage."""

    thumbnails: Spool  # (C, h, w): the means of squares of `cell` pixels, with 1 as white
    clipped: Spool  # (h, w): where a frame is at its highest value
    cell: int
    low: Tensor
    high: Tensor
    intact: Tensor  # whether it could be read; one that could not counts as black
    sharpness: Tensor  # the rms step between blocks of 2 x 2 pixels, over that across 8 pixels
    grain: Tensor  # the rms curvature at single pixels, over the rms step between blocks of 8 x 8
    change: Tensor  # the mean difference from the frame before
    repeats: Tensor  # whether an earlier frame is the very same
    held: Tensor  # whether the frame before is
    digest: str  # of all the frames' values, and of where the overlays are

    @classmethod
    def of(cls, footage: Footage, sensor: Sensor, advance: Advance = lambda _: None) -> Self:
        thumbnails, clipped, numbers = Spool(), Spool(), []
        digest, earlier, last, before = hashlib.sha256(), set(), b"", torch.tensor(torch.inf)
        for found in footage.salvage(range(len(footage))):
            raw = torch.zeros_like(sensor.example) if found is None else found
            own = hashlib.sha256(raw.view(torch.uint8).numpy().data).digest()
            digest.update(own)
            frame = as_float(sensor.clean(raw))
            low, high = map(float, frame.aminmax())
            cell = min(max(min(frame.shape[1:]) // _THUMBNAIL, 1), _LARGEST_CELL)
            thumbnails.append(_pool(frame, cell))
            clipped.append(_pool(frame.amax(0, keepdim=True).ge_(high), cell)[0] > 0.02)

            grey = frame.sum(0, keepdim=True).sub_(len(frame) * low).div_(high - low or 1)
            blocks = _pool(grey, 2)
            coarse = _pool(blocks, 4)
            lines = grey[0, :: len(grey[0]) // 32 | 1]
            grain = float(lines.diff(n=2).square().mean().sqrt())
            pixels = frame.flatten()[:: frame.numel() // 4000 | 1].clone()
            change = float((pixels - before).abs().mean())
            sharpness = _sharpness(blocks, coarse)
            same = own in earlier, own == last
            numbers.append((low, high, found is not None, sharpness, grain / (_rms_step(coarse) + 1e-9), change, *same))
            earlier.add(own)
            last, before = own, pixels
            advance(1 / len(footage))
        lows, highs, intact, sharp, grains, changes, repeats, held = torch.tensor(numbers).T
        digest.update(f"{raw.shape} {raw.dtype}".encode())
        digest.update(sensor.overlays.mask.numpy().tobytes())
        return cls(
            thumbnails, clipped, cell, lows, highs, intact > 0, sharp, grains, changes, repeats > 0, held > 0,
            digest.hexdigest(),
        )  # fmt: skip

    def __len__(self) -> int:
        return len(self.thumbnails)

    @property
    def side(self) -> int:
        """A thumbnail's shorter one."""
        return min(self.thumbnails[[0]].shape[2:])

    def blocks(self, positions: Sequence[int]) -> Tensor:
        """The brightness of a few large blocks, which motion changes little: (T, blocks)."""
        batches = (self.thumbnails[positions[start : start + _BATCH]] for start in range(0, len(positions), _BATCH))
        return torch.cat([F.adaptive_avg_pool2d(batch, _BLOCKS).mean(1).flatten(1) for batch in batches]).double()

    def tone(self, positions: Sequence[int]) -> Tone:
        return Tone(float(self.low[list(positions)].min()), float(self.high[list(positions)].max()))
