"""Captions, clocks and reticles: what the camera drew over the scene. It never passed through the air."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from turbulence.pixels import as_float
from turbulence.preprocess.stillness import Stillness
from turbulence.signal.cells import widen
from turbulence.signal.filters import luma, smooth
from turbulence.signal.inpainting import inpaint

Mask = NDArray[np.bool_]
_BINNING = 3  # shimmer shows at this scale, and noise hardly does
_SPECK = 9  # pixels
_SURROUND = 12  # pixels around an overlay from which it is filled in


@dataclass(frozen=True)
class OverlaySettings:
    """Heights of detail are shares of the picture's range."""

    faintest: float = 0.04
    """The least height of an overlay's edges. Lower finds fainter ones, and takes a codec's frozen blocks for them."""
    motion: float = 0.25
    """The pixels rms that a codec may make them seem to move."""
    stiller: float = 3.0
    """How many times less than the scene's edges they move. Lower finds them in weaker air, and some scene too."""
    broadest: int = 32
    """Pixels. Still detail that is broader than this, and not in one ink, is a near part of the scene."""
    most: float = 0.4
    """The share of the picture that they may cover."""
    margin: int = 3
    """Pixels around them, for a codec's ringing. These are not restored."""


def _widen(mask: Mask, rows: int, columns: int | None = None) -> Mask:
    import cv2

    shape = (cv2.MORPH_ELLIPSE, (2 * rows + 1,) * 2) if columns is None else (0, (2 * columns + 1, 2 * rows + 1))
    return cv2.dilate(mask.view(np.uint8), cv2.getStructuringElement(*shape)) > 0


def _parts(mask: Mask) -> tuple[NDArray[np.int32], list[tuple[slice, slice]]]:
    """Each connected part's number, from 1, and their boxes."""
    from scipy import ndimage

    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    return labels, ndimage.find_objects(labels)


def _mean_by_part(labels: NDArray[np.int32], values: NDArray[np.generic]) -> NDArray[np.float64]:
    return (np.bincount(labels.ravel(), values.ravel()) / np.bincount(labels.ravel()).clip(1))[labels]


def _scene_moves(frames: Sequence[Tensor], scene: Mask, settings: OverlaySettings) -> bool:
    """Whether some places change far more than others, as they don't by noise, and the boldest edges are among them."""
    coarse = Stillness.of(frames, _BINNING)
    inside = scene[_BINNING // 2 :: _BINNING, _BINNING // 2 :: _BINNING][: len(coarse.slope), : coarse.slope.shape[1]]
    change, slope = coarse.change.numpy()[inside], coarse.slope.numpy()[inside]
    if not len(change):
        return False
    quiet, restless = np.quantile(change, [0.1, 0.99])
    boldest = slope >= np.quantile(slope, 0.95)
    moved = _BINNING * np.median(change[boldest] / (slope[boldest] + 1e-9))
    return bool(restless > 2 * quiet + settings.faintest / 40 and moved > settings.motion / 2)


def _beyond_chance(edges: Mask, sure: Mask, detail: NDArray[np.float32], settings: OverlaySettings) -> Mask:
    """What holds still by chance is small, or faint, or a bit of a longer edge that moves."""
    still, every = smooth(
        torch.from_numpy(np.stack([edges * detail, detail]) * (detail > settings.faintest)), 6
    ).numpy()
    edges &= detail > 0.25 * widen(torch.from_numpy(detail), 5).numpy()  # not the skirts of a bolder one
    labels = _parts(_widen(edges, 2))[0]
    bold = np.bincount(labels.ravel(), (sure & (detail > 1.5 * settings.faintest)).ravel())[labels]
    return edges & (bold > _SPECK) & (_mean_by_part(labels, still) > 0.6 * _mean_by_part(labels, every))


def _near_things(edges: Mask, fine: Stillness, settings: OverlaySettings) -> Mask:
    """Broad patches of still texture, with the edges around them. Writing is narrow, or much of it is in one ink."""
    solid = ~_widen(~_widen(edges, 6, 6), 6, 6)
    cores = ~_widen(~np.pad(solid, 1), settings.broadest // 2)[1:-1, 1:-1]
    things, near = _parts(_widen(edges, 8, 8))[0], []
    for number in np.unique(things[cores]):
        values = fine.mean.numpy()[:, edges & (things == number)]
        ends = np.quantile(values, [0.005, 0.995], axis=1, keepdims=True)
        if (abs(values - ends) < 0.1 * (ends[1] - ends[0])).mean(2).max() < 0.3:
            near.append(number)
    return np.isin(things, near)


def _ticking(edges: Mask, frames: Sequence[Tensor], fine: Stillness) -> Mask:
    """The cells of a clock's changing digits: on a line of still characters, and in some frame in their ink."""
    found, detail, peak = np.zeros_like(edges), fine.detail.numpy(), fine.peak.numpy()
    lines, boxes = _parts(_widen(edges, 0, 12))
    for number, (rows, columns) in enumerate(boxes, 1):
        height, own = rows.stop - rows.start, edges[rows] & (lines[rows] == number)
        if height < 5 or own.sum() < 0.2 * height * own.any(0).sum() or own.any(0).sum() < height:  # not writing
            continue
        boldness = np.quantile(detail[rows][own], 0.9)
        band = as_float(torch.stack([frame[:, rows] for frame in frames])).numpy() / fine.span
        inks = band[len(band) // 2][:, own & (detail[rows] >= boldness)]
        ink = inks[:, inks.sum(0).argsort()[inks.shape[1] // 2], None, None]
        inked = abs(band - ink).max(1).min(0) < boldness / 2
        bold = inked & (peak[rows] > 0.6 * boldness) & ~_widen(own, 1)
        bold[:, : max(columns.start - 6 * height, 0)] = bold[:, columns.stop + 6 * height :] = False
        digits = (bold.sum(0) >= 2)[None]
        runs, _ = _parts(_widen(digits | own.any(0), 0, height // 2))
        found[rows] |= _widen(digits & np.isin(runs, runs[0, own.any(0)]), 0, height // 4)
    return found


def _interiors(mask: Mask, fine: Stillness, settings: OverlaySettings) -> Mask:
    """What overlays enclose and nothing shows through: the inside of a thick stroke, or of a caption's box."""
    labels, change = _parts(~mask)[0], fine.change.numpy()
    small = np.bincount(labels.ravel())[labels] < mask.sum()
    grey = luma(fine.mean)[0].numpy() / fine.span
    plain = _mean_by_part(labels, abs(grey - _mean_by_part(labels, grey))) < settings.faintest / 2
    narrow = _mean_by_part(labels, _widen(mask, settings.broadest // 4)) == 1
    return small & plain & (narrow | (_mean_by_part(labels, change) < np.median(change[~mask]) / 2))


def find_overlays(frames: Sequence[Tensor], fine: Stillness, settings: OverlaySettings) -> Tensor:
    """Their (H, W) mask, from (C, H, W) frames that are spread over the footage, and those frames' stillness."""
    detail, slope, motion = fine.detail.numpy(), fine.slope.numpy(), fine.motion.numpy()
    scene = np.quantile(motion[slope >= np.quantile(slope[::2, ::2], 1 - settings.most)], 0.7)
    limit = min(settings.motion, scene / settings.stiller)
    sure = (motion < limit) & (detail > settings.faintest)
    nothing = torch.zeros(sure.shape, dtype=torch.bool)
    if len(frames) < 3 or not sure.any():
        return nothing

    edges = _widen(sure, 3) & (motion < 2 * limit) & (detail > settings.faintest)
    edges = _beyond_chance(edges & ~_near_things(edges, fine, settings), sure, detail, settings)
    if not edges.any():
        return nothing
    mask = _widen(edges | _ticking(edges, frames, fine), settings.margin)
    if mask.mean() > settings.most or not _scene_moves(frames, ~_widen(mask, 3 * _BINNING), settings):
        return nothing
    return torch.from_numpy(mask | _interiors(mask, fine, settings))


class Overlays:
    """Takes an (H, W) mask's pixels out of (C, H, W) frames."""

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask
        self._boxes = _parts(_widen(mask.numpy(), _SURROUND, _SURROUND))[1] if mask.any() else []

    def fill(self, frame: Tensor) -> Tensor:
        """The frame, in the same type of number, with the scene around them drawn over them."""
        frame = frame.clone() if self._boxes else frame
        for rows, columns in self._boxes:
            part, holes = frame[:, rows, columns], self.mask[rows, columns]
            values = part.to(torch.float64 if part.dtype == torch.float64 else torch.float32)
            filled = inpaint(values[None], holes[None, None].to(values))[0]
            part.copy_(filled if frame.is_floating_point() else filled.round())
        return frame
