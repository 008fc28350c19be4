"""The measured tilt correlation, drawn beside the theory for uniform air."""

from dataclasses import dataclass

import numpy as np
import torch
from matplotlib.axes import Axes
from scipy.special import j0, j1

from turbulence.motion.tilt_statistics import TiltCorrelation
from turbulence.optics.correlation import path_spectrum

_FOOTPRINTS = np.geomspace(2, 2000, 200)  # pixels
_DISTANCES = np.geomspace(1e-4, 1e3, 140)  # footprints


def theory(distances: np.ndarray) -> np.ndarray:
    """`optics.correlation.path_correlation` of tilt at many distances in footprints: along and across, (2, ...)."""
    frequency = torch.logspace(-12, 1.8, 3000, dtype=torch.float64)
    rings = (path_spectrum([2], torch.zeros_like(frequency), frequency)[0] * frequency**2).numpy()
    phase = 2 * np.pi * _DISTANCES[:, None] * frequency.numpy()
    across = 2 * j1(phase) / phase  # J0 + J2
    curves = np.stack([2 * j0(phase) - across, across]) @ rings / rings.sum()
    return np.stack([np.interp(np.log(distances.clip(1e-9)), np.log(_DISTANCES), curve, left=1) for curve in curves])


@dataclass(frozen=True)
class TheoryFit:
    footprint: float
    curves: np.ndarray  # (2, distances)


def fit_theory(measured: TiltCorrelation) -> TheoryFit:
    """The footprint that fits best.

    Motion that the whole frame shares, be it added by shake or taken out as the camera's, scales one minus the
    correlation. So that scale is fitted too.
    """
    drop = 1 - np.array([measured.along, measured.across])[:, None]
    shapes = 1 - theory(np.array(measured.distance) / _FOOTPRINTS[:, None])
    fits = shapes * ((shapes * drop).sum((0, 2)) / np.square(shapes).sum((0, 2)))[:, None]
    best = np.square(fits - drop).sum((0, 2)).argmin()
    return TheoryFit(float(_FOOTPRINTS[best]), 1 - fits[:, best])


def draw_correlation(axes: Axes, measured: TiltCorrelation) -> None:
    fit = fit_theory(measured)
    for name, points, curve in zip(("along", "across"), (measured.along, measured.across), fit.curves, strict=True):
        (marks,) = axes.plot(measured.distance, points, "o", markersize=4, label=f"{name}, measured")
        axes.plot(measured.distance, curve, color=marks.get_color(), linewidth=1, label=f"{name}, theory")
    axes.set(xlabel="distance (pixels)", ylabel="tilt correlation")
    axes.legend()
