"""Which pieces of a video are sampled for the blur, and how long each part of its work takes."""

import itertools
import math
from collections.abc import Sequence
from typing import TypeVar

from turbulence.restoration.windowed.window import window_costs
from turbulence.settings import Settings
from turbulence.tiling.tiles import Tile, split
from turbulence.tiling.windows import split_in_time

Item = TypeVar("Item")

_SAMPLED_WINDOWS, _SAMPLED_TILES = 3, 6  # at most, for a shot's blur
# Seconds on two CPU cores: for a million pixels, and for what a step of ConVRT's fit adds whatever the size.
_READ, _CALIBRATE, _JOIN, _FIT_STEP, _ENHANCE = 0.02, 0.5, 0.15, 0.4, 150.0
_LPIPS, _CLIP = 0.1, 0.1


def _spread(items: Sequence[Item], most: int) -> list[Item]:
    count = min(len(items), most)
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]


def sampled(windows: Sequence[Item], tiles: Sequence[Tile]) -> list[tuple[Item, Tile]]:
    """The pieces of a shot that are sampled. That costs over half as much as steadying, so most go without."""
    some = _spread(windows, min(math.ceil(len(windows) / 4), _SAMPLED_WINDOWS))
    return list(itertools.product(some, _spread(tiles, _SAMPLED_TILES)))


def _pixels(tile: Tile) -> float:
    """In millions."""
    return math.prod(tile.size) / 1e6


def piece_costs(settings: Settings, count: int, tile: Tile) -> dict[str, float]:
    costs = {name: cost * count * _pixels(tile) for name, cost in window_costs(settings).items()}
    if fit := settings.convrt:
        on = fit.priors
        step = _FIT_STEP * _pixels(tile) + _LPIPS * on.lpips + _CLIP * on.clip
        enhanced = on.enhancer * (fit.steps * fit.crop**2 / 1e6 + count * _pixels(tile))
        costs["fit"] = costs.get("fit", 0) + fit.steps * step + _ENHANCE * enhanced
    return costs


def join_cost(count: int, size: Sequence[int], is_first: bool) -> float:
    return (_READ if is_first else _JOIN) * count * math.prod(size) / 1e6


def part_costs(settings: Settings, count: int, size: Sequence[int]) -> dict[str, float]:
    """The seconds, on two CPU cores, that the parts of a video of one shot take."""
    tiles, windows = split(size, settings.tiles), split_in_time(count, settings.windows)
    length, pixels = windows[0].stop, math.prod(size) / 1e6
    samples = length * sum(_pixels(tile) for _, tile in sampled(windows, tiles))
    pieces = len(windows) * sum(sum(piece_costs(settings, length, tile).values()) for tile in tiles)
    return {
        "read": _READ * count * pixels,
        "calibrate": 0 if settings.supervised else _CALIBRATE * samples,
        "restore": pieces + (len(windows) - 1) * join_cost(length, size, is_first=False),
    }
