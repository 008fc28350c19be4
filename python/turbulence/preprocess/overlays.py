"""Captions, clocks and reticles: what the camera drew over the scene. It never passed through the air."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from turbulence.pixels import as_float
from turbulence.preprocess.stillness import SPECK, Stillness
from turbulence.signal.cells import widen
from turbulence.signal.filters import luma, smooth
from turbulence.signal.inpainting import inpaint

Mask = NDArray[np.bool_]
_SURROUND = 12  # pixels around an overlay from which it is filled in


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


def _beyond_chance(edges: Mask, fine: Stillness) -> Mask:
    """What holds still by chance is small, or faint, or a bit of a longer edge that moves."""
    detail = fine.detail.numpy()
    still, every = smooth(
        torch.from_numpy(np.stack([edges * detail, detail]) * (detail > fine.settings.faintest)), 6
    ).numpy()
    edges &= detail > 0.25 * widen(torch.from_numpy(detail), 5).numpy()  # not the skirts of a bolder one
    labels = _parts(_widen(edges, 2, 4))[0]
    bold = np.bincount(labels.ravel(), (fine.still.numpy() & (detail > 1.5 * fine.settings.faintest)).ravel())[labels]
    return edges & (bold > SPECK) & (_mean_by_part(labels, still) > 0.6 * _mean_by_part(labels, every))


def _near_things(edges: Mask, fine: Stillness) -> Mask:
    """Broad patches of still texture, with the edges around them. Writing is narrow, or much of it is in one ink."""
    solid = ~_widen(~_widen(edges, 5, 5), 5, 5)
    cores = ~_widen(~np.pad(solid, 1), fine.settings.broadest // 2)[1:-1, 1:-1]
    things, near = _parts(_widen(edges, 8, 8))[0], []
    for number in np.unique(things[cores]):
        values = fine.mean.numpy()[:, edges & (things == number)]
        ends = np.quantile(values, [0.005, 0.995], axis=1, keepdims=True)
        if (abs(values - ends) < 0.1 * (ends[1] - ends[0])).mean(2).max() < 0.3:
            near.append(number)
    return np.isin(things, near)


def _ticking(edges: Mask, fine: Stillness) -> Mask:
    """The cells of a clock's changing digits: on a line of still characters, and in their ink in some frames only."""
    found, detail, peak = np.zeros_like(edges), fine.detail.numpy(), fine.peak.numpy()
    lines, boxes = _parts(_widen(edges, 0, 12))
    for number, (rows, columns) in enumerate(boxes, 1):
        height, own = rows.stop - rows.start, edges[rows] & (lines[rows] == number)
        if height < 5 or own.sum() < 0.2 * height * own.any(0).sum() or own.any(0).sum() < height:  # not writing
            continue
        boldness = np.quantile(detail[rows][own], 0.9)
        band = as_float(torch.stack([frame[:, rows] for frame in fine.frames])).numpy() / fine.span
        inks = band[len(band) // 2][:, own & (detail[rows] >= boldness)]
        ink = inks[:, inks.sum(0).argsort()[inks.shape[1] // 2], None, None]
        from_ink = abs(band - ink).max(1)
        bold = (from_ink.min(0) < boldness / 2) & (np.ptp(from_ink, 0) > boldness) & (peak[rows] > 0.6 * boldness)
        bold &= ~_widen(edges[rows], 1)
        bold[:, : max(columns.start - 6 * height, 0)] = bold[:, columns.stop + 6 * height :] = False
        digits = (bold.sum(0) >= 2)[None]
        runs, _ = _parts(_widen(digits | own.any(0), 0, height // 2))
        found[rows] |= _widen(digits & np.isin(runs, runs[0, own.any(0)]), 0, height // 4)
    return found


def _interiors(mask: Mask, fine: Stillness) -> Mask:
    """What overlays enclose and nothing shows through: the inside of a thick stroke, or of a caption's box."""
    labels, change = _parts(~mask)[0], fine.change.numpy()
    small = np.bincount(labels.ravel())[labels] < mask.sum()
    grey = luma(fine.mean)[0].numpy() / fine.span
    plain = _mean_by_part(labels, abs(grey - _mean_by_part(labels, grey))) < fine.settings.faintest / 2
    narrow = _mean_by_part(labels, _widen(mask, fine.settings.broadest // 4)) == 1
    return small & plain & (narrow | (_mean_by_part(labels, change) < np.median(change[~mask]) / 2))


def find_overlays(fine: Stillness) -> Tensor:
    """Their (H, W) mask."""
    bold, motion = fine.detail.numpy() > fine.settings.faintest, fine.motion.numpy()
    sure, nothing = bold & (motion < fine.limit), torch.zeros(bold.shape, dtype=torch.bool)
    if not sure.any():
        return nothing
    edges = _widen(sure, 3) & bold & (motion < 2 * fine.limit)
    edges = _beyond_chance(edges & ~_near_things(edges, fine), fine)
    if not edges.any():
        return nothing
    mask = _widen(edges | _ticking(edges, fine), fine.settings.margin)
    if mask.mean() > fine.settings.most or not fine.scene_moves(torch.from_numpy(mask)):
        return nothing
    return torch.from_numpy(mask | _interiors(mask, fine))


class Overlays:
    """Takes overlays out of (C, H, W) frames: the (H, W) masks of those `found`, with their margin, and `named`."""

    def __init__(self, found: Tensor, named: Tensor | None, margin: int) -> None:
        self.mask = self.core = found
        if found.any():
            self.core = torch.from_numpy(~_widen(~found.numpy(), margin))
        if named is not None:
            self.mask, self.core = self.mask | named, self.core | named
        self._boxes = _parts(_widen(self.mask.numpy(), _SURROUND, _SURROUND))[1] if self.mask.any() else []

    def fill(self, frame: Tensor) -> Tensor:
        """The frame, in the same type of number, with the scene around them drawn over them."""
        frame = frame.clone() if self._boxes else frame
        for rows, columns in self._boxes:
            part, holes = frame[:, rows, columns], self.mask[rows, columns]
            values = part.to(torch.float64 if part.dtype == torch.float64 else torch.float32)
            filled = inpaint(values[None], holes[None, None].to(values))[0]
            part.copy_(filled if frame.is_floating_point() else filled.round())
        return frame
