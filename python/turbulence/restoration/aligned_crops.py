"""Frames of a still scene as a method wants them: one tile of each, following the camera, at one exposure."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from turbkern import warp
from turbulence.fusion.occlusion import OcclusionSettings, find_occlusions
from turbulence.fusion.outliers import GUIDING, distrust
from turbulence.fusion.stacking import StillStack, stack_still
from turbulence.motion.registration import SHAKEN, RegistrationSettings
from turbulence.optics.resampling import clearance
from turbulence.pixels import as_float, white
from turbulence.preprocess.still import StillFrames
from turbulence.signal.cells import CELL, from_cells, to_cells
from turbulence.signal.filters import luma, squared_slope
from turbulence.tiling.tiles import PatchSettings, Tile, TileSettings


@dataclass(frozen=True)
class AlignedCrops:
    frames: Tensor  # (T, C, H, W) in [0, 1]
    offsets: Tensor  # (T, 2): the camera's motion that cutting them has taken out, in whole pixels
    shifts: Tensor  # (T, 2): what is left of it. That is under a pixel, unless the tile is at the picture's edge
    trust: Tensor | None  # (T, 1, h, w), at cells

    def stack(self, settings: RegistrationSettings) -> tuple[StillStack, Tensor]:
        """Their stack, and each registered frame's deviation from it."""
        return stack_still(self.frames, settings, self.shifts, self.trust)

    def steadied(self) -> Tensor:
        """The frames, moved by whole pixels if the camera shook, for what takes no flow. Margins are mirrored."""
        if self.shifts.square().mean().sqrt() < SHAKEN:
            return self.frames
        flow = self.shifts.round()[..., None, None].expand(-1, -1, *self.frames.shape[-2:])
        return warp(self.frames, flow, mode="nearest")


class AlignedFrames:
    def __init__(self, still: StillFrames, positions: list[int], frames: Sequence[Tensor]) -> None:
        """`frames` are the (C, H, W) ones at those positions, in any type of number."""
        conditions, tone = still.conditions, still.tone
        self._frames, self.size = frames, frames[0].shape[1:]
        self._shifts = conditions.shift[positions] / still.reduction
        gain, offset = conditions.gain[positions, :, None, None], conditions.offset[positions, :, None, None]
        self._black = (offset + gain * tone.low) * white(frames[0].dtype)
        self._range = gain * tone.span * white(frames[0].dtype)
        self._trust: Tensor | None = None
        self.better_view: int | None = None  # which frame's, if what lingers needs it
        if conditions.flickers:  # highlights that a bright frame lost are taken from the darker ones
            bright = gain.mean(1).flatten() > 1.03 * conditions.gain[conditions.valid].mean(1).quantile(0.25)
            full = tone.high - 1e-5 * tone.span
            clipped = [to_cells((as_float(frame).amax(0, keepdim=True) >= full).float()) for frame in frames]
            lost = (self._aligned(torch.stack(clipped))[0] > 0.3) & bright.view(-1, 1, 1, 1)
            trust = distrust(None, lost)
            self._trust = None if trust is None else trust.clamp(min=GUIDING)
        if still.sees_behind_overlays:
            _, height, width = to_cells(frames[0].float()).shape
            covered = F.adaptive_avg_pool2d(still.sensor.overlays.mask[None].float(), (height, width))
            clear = 1 - self._aligned(covered.expand(len(frames), 1, -1, -1))[0]
            self._trust = (clear**4).clamp(min=GUIDING + 0.01) * (1 if self._trust is None else self._trust)

    def _aligned(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        flow = (self._shifts / CELL)[..., None, None].expand(-1, -1, *cells.shape[2:])
        return warp(cells, flow, mode="bilinear"), clearance(flow) >= -0.25

    @cached_property
    def _cells(self) -> tuple[Tensor, Tensor]:
        cells = torch.stack([to_cells(frame.float()) for frame in self._frames])
        return self._aligned((cells - self._black) / self._range)

    def mask_occlusions(self, settings: OcclusionSettings | None = None) -> Tensor:
        """Distrust whatever crosses the scene, and give the share of each frame that it hides: (T,)."""
        aligned, seen = self._cells
        found = find_occlusions(
            aligned, seen if self._trust is None else seen & (self._trust > 0.5), settings or OcclusionSettings()
        )
        trust, self.better_view = found.trust, found.view
        if trust is None:
            return torch.zeros(len(aligned))
        self._trust = trust if self._trust is None else trust * self._trust
        return 1 - trust.mean((1, 2, 3))

    def patches(self, settings: PatchSettings) -> list[Tile]:
        """The parts with the most detail that nothing hides, in their order. An empty sky around it all is left out."""
        grey = luma(self._cells[0])
        detail, noise = (squared_slope(one, 0.5).sqrt() for one in (grey.mean(0), (grey[0] - grey[-1]) / 2))
        by_noise = settings.over_noise * noise.median() * (2 / len(grey)) ** 0.5
        busy = detail >= by_noise.clamp(settings.faint * detail.max(), detail.max())
        rows, columns = (_around(busy.any(1 - axis), self.size[axis], settings) for axis in (0, 1))
        patches = Tile(rows, columns).parts(TileSettings(settings.size, overlap=0))
        detail = from_cells(detail if self._trust is None else detail * self._trust.amin((0, 1)), self.size)
        ranks = torch.stack([patch.of(detail).mean() for patch in patches]).argsort(descending=True, stable=True)
        return [patches[index] for index in sorted(ranks[: settings.most].tolist())]

    def of(self, tile: Tile, device: torch.device) -> AlignedCrops:
        size, corner = tile.size, torch.tensor([tile.columns.start, tile.rows.start])
        furthest = torch.tensor([self.size[1] - size[1], self.size[0] - size[0]])
        corners = (corner + self._shifts.round().long()).clamp(torch.zeros_like(corner), furthest)
        places = zip(self._frames, corners.tolist(), strict=True)
        frames = torch.stack([frame[:, y : y + size[0], x : x + size[1]] for frame, (x, y) in places]).to(device)
        frames = frames.float().sub_(self._black.to(device)).div_(self._range.to(device))
        trust = None if self._trust is None else from_cells(self._trust, size, CELL, corner.tolist()[::-1])
        trust = trust.to(device) if trust is not None and trust.min() < 1 else None
        offsets = (corners - corner).float()
        return AlignedCrops(frames, offsets.to(device), (self._shifts - offsets).to(device), trust)


def _around(busy: Tensor, length: int, settings: PatchSettings) -> slice:
    """The pixels along one axis that hold its `busy` cells and a margin. A strip of sky is not worth leaving out."""
    first, last = (CELL * int(index) for index in busy.nonzero()[[0, -1], 0])
    side = max(last - first + 2 * settings.margin, settings.least)
    if side > 0.7 * length:
        return slice(0, length)
    start = min(max((first + last - side) // 2, 0), length - side)
    return slice(start, start + side)
