"""A still's robust fusion weights: where a frame shows something that the others don't, tested on cells."""

from collections.abc import Sequence

import torch
from torch import Tensor

from turbulence.signal.cells import from_cells, to_cells, widen
from turbulence.signal.filters import luma, slopes, smooth

GUIDING = 0.2  # a cell with this much trust helps to find the flow, but is not stacked
FEWEST = 5  # frames that can outvote one
_SURE, _SUSPECT = 7.0, 4.0  # times the usual distance from the scene
_SLIP, _LARGE = 1.5, 2.5  # cells
_FAINTEST = 0.005  # of the footage's range: the least that the usual distance is taken to be
_GROWTH = 8  # cells over which a sure outlier spreads into suspect ones


def stacking_weight(trust: Tensor, size: Sequence[int]) -> Tensor:
    """From the trust in (T, 1, h, w) cells, each pixel's weight in a stack."""
    return from_cells(((trust - GUIDING) / (1 - GUIDING)).clamp(min=0), size)


def _median(values: Tensor, seen: Tensor) -> Tensor:
    """Over the frames that a mask picks; NaN where it picks none."""
    values = torch.where(seen, values, torch.nan)
    if (
        torch.are_deterministic_algorithms_enabled()
    ):  # CUDA then refuses the quicker call, for the indices that it gives
        return values.nanquantile(0.5, 0, interpolation="lower")
    return values.nanmedian(0).values


def _distance(cells: Tensor, scene: Tensor) -> Tensor:
    """(T, C, h, w) and (C, h, w) -> (T, 1, h, w)."""
    return luma((cells - scene).square()).sqrt()


def _slope(scene: Tensor, reach: int) -> Tensor:
    return widen(luma(slopes(scene[:, None]).square().sum(1)).sqrt(), reach)


def _grow(found: Tensor, suspect: Tensor) -> Tensor:
    for _ in range(_GROWTH):
        found = widen(found, 1) & suspect
    return found


def consensus(cells: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
    """The scene (C, h, w) that most of the aligned frames show, and their usual distance from it (1, h, w).

    That distance is bounded by what the slope there accounts for elsewhere, so that it stays small even where most
    frames are outliers. `seen` is a (T, 1, h, w) mask.
    """
    scene = _median(cells, seen)
    scene = torch.where(scene.isnan(), cells.mean(0), scene)
    apart = _median(_distance(cells, scene), seen).nan_to_num()
    usual, slope = smooth(widen(apart, 1), 1), smooth(_slope(scene, 1), 1)
    slope = slope + 0.3 * slope.mean() + 1e-9
    ratios = (usual / slope).flatten()
    bound = 2 * ratios.kthvalue(len(ratios) * 3 // 4).values * slope
    few = 1 + 8 / seen.sum(0).clamp(min=1) ** 1.5  # the median of a few distances may be small by chance
    return scene, usual.minimum(bound).clamp(min=_FAINTEST) * few


def outliers(cells: Tensor, seen: Tensor, scene: Tensor, usual: Tensor, wary: bool = False) -> Tensor:
    """The mask (T, 1, h, w) of what is surely not the scene, with its fringe.

    The air now and then throws an edge far, so what is small must differ by more than a slip of the scene would,
    unless we are `wary`: something is known to be about, or the frames can be spared.
    """
    excess = _distance(cells, scene) * seen / usual
    small = excess > _SURE + (0 if wary else _SLIP * _slope(scene, 2) / usual)
    found = small | (smooth(excess.clamp(max=2 * _SURE), _LARGE) > _SURE - 1)
    return _grow(found, excess > _SUSPECT) if found.any() else found


def leftovers(registered: Tensor, scene: Tensor, seen: Tensor, hidden: Tensor) -> Tensor:
    """The mask (T, 1, h, w) of the cells next to `hidden` ones where (T, C, H, W) frames differ in their fine detail.

    That is the part of an intruder that has the scene's brightness, or that registration has bent to fit.
    """
    apart = torch.stack([to_cells(luma((frame - scene).square())) for frame in registered]).sqrt()
    usual = _median(apart, seen).nan_to_num(1).clamp(min=_FAINTEST)
    suspect, found = seen & (apart > _SUSPECT * usual), torch.zeros_like(hidden)
    for _ in range(2):  # it is also near where it was in the frames before and after
        known = widen(hidden | found, 2)
        found = _grow(known | known.roll(1, 0) | known.roll(-1, 0), suspect)
    return found


def distrust(trust: Tensor | None, hidden: Tensor) -> Tensor | None:
    """Takes trust to 0 on a mask of cells and just around it, with a soft edge. None is full trust."""
    if not hidden.any():
        return trust
    return (1 - 1.25 * smooth(widen(hidden, 2).float(), 0.8)).clamp(min=0) * (1 if trust is None else trust)
