"""How alike the measured tilts are at two points of the scene."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

_DISTANCES = 24  # at most, evenly spread on a log scale


@dataclass(frozen=True)
class TiltCorrelation:
    """The lists are empty where nothing moved."""

    distance: list[float]
    """Pixels between the two points, from 0 to half the picture's shorter side."""
    along: list[float]
    """The correlation of the motion along the line that joins them."""
    across: list[float]
    """That of the motion at right angles to it, which turbulence keeps alike for longer."""


def tilt_correlation(tilts: Tensor, spacing: float) -> TiltCorrelation:
    """The correlation over time of (T, 2, h, w) tilts, as dx and dy, whose nodes are `spacing` pixels apart."""
    changes = tilts - tilts.mean(0)
    # The products of every two columns, then of every two rows: (2, n, n), the component along that axis first.
    axes = changes.transpose(0, 1).flatten(1, 2), changes.flip(1).permute(1, 0, 3, 2).flatten(1, 2)
    products = [(lines.mT @ lines).cpu().double().numpy() for lines in axes]
    reach = min(tilts.shape[-2:]) // 2
    if not (reach and products[0].any()):
        return TiltCorrelation([], [], [])
    lags = [0, *np.unique(np.geomspace(1, reach, _DISTANCES).round().astype(int)).tolist()]
    along, across = np.transpose([_at_lag(products, lag) for lag in lags]).tolist()
    return TiltCorrelation([float(lag * spacing) for lag in lags], along, across)


def _at_lag(products: list[np.ndarray], lag: int) -> np.ndarray:
    sums = np.zeros((3, 2))
    for product in products:
        power = product.diagonal(0, 1, 2)
        sums += [product.trace(lag, 1, 2), power[:, lag:].sum(1), power[:, : power.shape[1] - lag].sum(1)]
    return sums[0] / np.sqrt(sums[1] * sums[2]).clip(np.finfo(float).tiny)
