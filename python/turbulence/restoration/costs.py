"""How long the stages of a still take, in seconds on two CPU cores. Frames are *fitted*, or only *pooled*."""

import math
from collections.abc import Mapping, Sequence

from turbulence.settings import Settings
from turbulence.tiling.tiles import Tile, split, split_into_patches

_READ, _REGISTER = 0.02, 0.23  # for a million pixels of one frame


def _in_seconds(registrations: Mapping[str, float], tiles: Sequence[Tile]) -> dict[str, float]:
    """From how many frames could be registered in the same time. A step that takes none is left out."""
    pixels = sum(math.prod(tile.size) for tile in tiles) / 1e6
    return {name: _REGISTER * count * pixels for name, count in registrations.items() if count}


def reading_cost(count: int, size: Sequence[int]) -> float:
    return _READ * count * math.prod(size) / 1e6


def estimate_costs(fitted: int, typical: int, patches: Sequence[Tile]) -> dict[str, float]:
    return _in_seconds({"register": fitted + typical, "calibrate": 0.2 * fitted}, patches)


def piece_costs(settings: Settings, fitted: int, pooled: int, tiles: Sequence[Tile], stacked: bool) -> dict[str, float]:
    """The tiles are `stacked` already if they are the estimate's patches."""
    steps = {"register": fitted * (not stacked), "stack": 0.3 * pooled}
    steps["deconvolve"] = (1.5 if settings.quick else 5.0) * settings.deconvolve
    if settings.joint:
        steps["fit"] = (1.5 + 0.35 * fitted) * settings.joint.rounds * (settings.joint.steps + 1)
    if settings.tmfs:
        steps["fit"] = (20 + 0.45 * fitted) * settings.tmfs.steps
    return _in_seconds(steps, tiles)


def stage_costs(settings: Settings, fitted: int, pooled: int, size: Sequence[int]) -> dict[str, float]:
    patches, tiles = split_into_patches(size, settings.patches)[: settings.patches.most], split(size, settings.tiles)
    return {
        "estimate": sum(estimate_costs(fitted, settings.selection.typical * bool(pooled), patches).values()),
        "restore": sum(piece_costs(settings, fitted, pooled, tiles, stacked=patches == tiles).values()),
    }
