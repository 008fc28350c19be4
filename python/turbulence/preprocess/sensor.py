"""What stays put in every frame, whatever the scene does: letterbox bars, overlays and hot pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

import torch
from torch import Tensor

from turbulence.errors import InputError
from turbulence.pixels import as_float
from turbulence.preprocess.footage import SMALLEST_SIDE, Footage
from turbulence.preprocess.hot_lines import find_hot_lines
from turbulence.preprocess.hot_pixels import Mender, find_hot_pixels
from turbulence.preprocess.overlays import Overlays, find_overlays
from turbulence.preprocess.remarks import counted
from turbulence.preprocess.stillness import Stillness, StillnessSettings

_SAMPLE = (0, 0.11, 0.26, 0.35, 0.51, 0.62, 0.72, 0.89, 1)  # uneven, so that no blinking light is on in all


def _intact(footage: Footage, positions: Sequence[int]) -> list[Tensor]:
    return list(islice((frame for frame in footage.salvage(positions) if frame is not None), len(_SAMPLE)))


def _typical(frames: list[Tensor]) -> list[Tensor]:
    """Without those that are unlike the others at a few thousand pixels."""
    pixels = torch.stack([as_float(frame.flatten()[:: frame.numel() // 4000 | 1]) for frame in frames])
    distance = (pixels - pixels.median(0).values).abs().mean(1)
    return [frame for frame, near in zip(frames, distance <= 3 * distance.quantile(0.5), strict=True) if near] or frames


def _bar_width(low: Tensor, high: Tensor, span: float) -> int:
    """How many of the first rows are one unchanging colour that ends abruptly, as a dark sky does not.

    `low` and `high` are each pixel's extremes over the frames, (C, H, W).
    """
    plain = (high.amax(2).cummax(1).values - low.amin(2).cummin(1).values).amax(0) <= 0.01 * span
    width = int(plain.sum())
    if not 0 < width <= (len(plain) - SMALLEST_SIDE) / 2:
        return 0
    return width if (low[:, width + 1] - low[:, 0]).abs().mean() > 0.05 * span else 0


def _picture_area(low: Tensor, high: Tensor) -> tuple[slice, slice]:
    span = float(high.max() - low.min())
    rows, columns = (
        slice(_bar_width(a, b, span), a.shape[1] - _bar_width(a.flip(1), b.flip(1), span))
        for a, b in ((low, high), (low.mT, high.mT))
    )
    return rows, columns


@dataclass(frozen=True)
class Sensor:
    example: Tensor
    """A typical whole frame, as it came in."""
    area: tuple[slice, slice]
    """The rows and columns inside any bars."""
    hot_pixels: int
    hot_lines: int
    mend: Mender
    overlays: Overlays
    """Within the area."""

    @classmethod
    def of(cls, footage: Footage, settings: StillnessSettings | None = None, mask: Tensor | None = None) -> Self:
        """From a few frames spread over the footage, which has at least one. An (H, W) `mask` names more overlays."""
        positions = sorted({round(share * (len(footage) - 1)) for share in _SAMPLE})
        frames = _intact(footage, positions) or _intact(footage, range(len(footage)))
        if not frames:
            raise InputError("every frame is corrupt: it can't be decoded, or it holds NaN or infinite values")
        frames = _typical(frames)
        low, high, total = (as_float(frames[0]).clone() for _ in range(3))
        for frame in map(as_float, frames[1:]):
            low.clamp_(max=frame)
            high.clamp_(min=frame)
            total += frame
        rows, columns = _picture_area(low, high)
        mean, swing = total[:, rows, columns] / len(frames), (high - low)[:, rows, columns]
        fine = Stillness([frame[:, rows, columns] for frame in frames], settings or StillnessSettings())
        lines, line_count = find_hot_lines(mean, swing, fine)
        spots = find_hot_pixels(Mender(lines, mean.shape)(mean), swing, fine)
        mend = Mender(torch.cat([lines, spots]), mean.shape)
        if line_count or len(spots):
            fine = Stillness(list(map(mend, fine.frames)), fine.settings)
        overlays = Overlays(find_overlays(fine), None if mask is None else mask[rows, columns], fine.settings.margin)
        count = len(spots[~overlays.mask[spots[:, 1], spots[:, 2]], 1:].unique(dim=0))
        return cls(frames[0], (rows, columns), count, line_count, mend, overlays)

    @property
    def size(self) -> torch.Size:
        """Of the picture area."""
        return self.example[0, *self.area].shape

    def clean(self, frame: Tensor) -> Tensor:
        """A (C, H, W) frame's picture area without hot pixels or overlays, in the same type of number."""
        return self.overlays.fill(self.mend(frame[:, self.area[0], self.area[1]]))

    @property
    def passes_on(self) -> bool:
        """Whether there is anything for `put_back` to do."""
        return self.overlays.mask.shape != self.example.shape[1:] or bool(self.overlays.mask.any())

    def put_back(self, picture: Tensor, frame: Tensor, margin: bool = True) -> Tensor:
        """A restored picture area with the bars and overlays of a whole frame as it came in. 1 is white.

        The scene in an overlay's `margin` fits the picture only if that has the frame's view.
        """
        whole = as_float(frame).to(picture.device)
        area = whole[:, self.area[0], self.area[1]]
        mask = self.overlays.mask if margin else self.overlays.core
        area.copy_(area.where(mask.to(picture.device), as_float(picture)))
        return whole

    @property
    def remarks(self) -> list[str]:
        share = float(self.overlays.mask.float().mean())
        said = [f"Mended {counted(self.hot_lines, 'hot line')}."] * bool(self.hot_lines)
        return said + [f"Kept the overlays as they were: {max(share, 0.001):.1%} of the picture."] * bool(share)
