"""Plots of how steady a video is: KLT tracks, x-t slices, and the histogram of the flow's total variation."""

import io
import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from turbulence.errors import InputError
from turbulence.evaluation.alignment import central_slopes, gaussian
from turbulence.evaluation.case import TRUTH, Case
from turbulence.evaluation.footage import ScoredFrames, as_bytes, grey, levels
from turbulence.evaluation.motion import corners, flow_variation, klt_tracks

# Shimmer is a pixel or two from one frame to the next, so a plot of more than this would hide it.
_FRAMES = 60
_SIDE = 320
_FLOWS = 12
_VARIATIONS = np.geomspace(1e-4, 10, 61)  # the histogram's edges, in pixels per pixel


@dataclass(frozen=True)
class Trace:
    """What the plots show of one video."""

    place: ScoredFrames  # the same excerpt of the guide, whose frame numbers and positions label every plot
    picture: np.ndarray  # (H, W, C) bytes: the excerpt's first frame
    tracks: np.ndarray  # (T, N, 2)
    row: int
    slice: np.ndarray  # (T, W, C) bytes
    shares: np.ndarray  # of the pixels, in each of the histogram's bins
    variation: float  # their mean


def trace(videos: Mapping[str, ScoredFrames], guide: ScoredFrames) -> dict[str, Trace]:
    """The same excerpt of each video: the middle frames, where the guide has the most detail."""
    opening = guide.middle(_FRAMES).first()
    detail = np.abs(central_slopes(gaussian(grey(opening), 1))[0])
    height, width = (min(side, _SIDE) for side in guide.size)
    totals = cv2.boxFilter(detail, -1, (width, height), anchor=(0, 0))
    *_, (x, y) = cv2.minMaxLoc(totals[: len(detail) - height + 1, : detail.shape[1] - width + 1])
    margin = height // 8
    row = margin + int(detail[y + margin : y + height - margin, x : x + width].sum(1).argmax())
    place, *excerpts = (video.middle(_FRAMES).crop(x, y, width, height) for video in (guide, *videos.values()))
    return {name: _trace(excerpt, place, row) for name, excerpt in zip(videos, excerpts, strict=True)}


def _trace(excerpt: ScoredFrames, place: ScoredFrames, row: int) -> Trace:
    black, white = levels(*excerpt.spread(3))
    frames = [as_bytes(frame, black, white) for frame in excerpt]
    greys = [as_bytes(grey(frame), 0, 255) for frame in frames]
    starts = range(0, len(greys) - 1, -(-(len(greys) - 1) // _FLOWS))
    variations = np.array([flow_variation(greys[start], greys[start + 1]) for start in starts])
    counts, _ = np.histogram(variations.astype(float).clip(_VARIATIONS[0], _VARIATIONS[-1]), _VARIATIONS)
    return Trace(
        place,
        picture=frames[0],
        tracks=klt_tracks(greys, corners(greys[0])) + np.array([place.columns.start, place.rows.start]),
        row=place.rows[row],
        slice=np.array([frame[row] for frame in frames]),
        shares=counts / variations.size,
        variation=float(variations.mean()),
    )


def _show(axes: Axes, picture: np.ndarray, columns: range, rows: range, **style: str | float) -> None:
    extent = columns[0] - 0.5, columns[-1] + 0.5, rows[-1] + rows.step / 2, rows[0] - rows.step / 2
    axes.imshow(np.broadcast_to(picture, (*picture.shape[:2], 3)), extent=extent, **style)  # type: ignore[arg-type]
    axes.set_autoscale_on(False)
    axes.set_xlabel("x (pixels)")


def draw_tracks(axes: Axes, found: Trace) -> None:
    _show(axes, found.picture, found.place.columns, found.place.rows)
    x, y = found.tracks.transpose(2, 0, 1)
    axes.axhline(found.row, color="deepskyblue", linewidth=1, linestyle="--")
    axes.plot(x, y, color="yellow", linewidth=0.8, path_effects=[withStroke(linewidth=1.6, foreground="black")])
    axes.plot(x[0], y[0], ".", color="red", markersize=2.5)
    axes.set_ylabel("y (pixels)")


def draw_slice(axes: Axes, found: Trace) -> None:
    _show(axes, found.slice, found.place.columns, found.place.indices, aspect="auto", interpolation="nearest")
    axes.locator_params("y", integer=True, nbins=5)
    axes.set_ylabel("frame")


def draw_variation(axes: Axes, traces: Mapping[str, Trace]) -> None:
    steps = [axes.stairs(100 * found.shares, _VARIATIONS, linewidth=1.5) for found in traces.values()]
    legend = axes.legend(steps, [f"{_label(name)}: mean {found.variation:.3f}" for name, found in traces.items()])
    for text in legend.get_texts():
        text.set_parse_math(False)
    axes.set(xscale="log", xlabel="the flow's total variation (pixels per pixel)", ylabel="% of pixels")


def _label(name: str) -> str:
    """Short enough to stand above a plot. The end of a path tells the most."""
    visible = "".join(character if character.isprintable() else "?" for character in name)
    return visible if len(visible) <= 36 else f"…{visible[-35:]}"


def plot_motion(case: Case) -> Figure:
    """A column of KLT tracks and an x-t slice for the input, each method and the truth, above their histograms."""
    if len(case.reference) < 2:
        raise InputError(f"The plots show motion, but {case.reference.name} is one picture.")
    traces = trace(case.methods | ({TRUTH: case.truth} if case.truth else {}), case.reference)
    figure = Figure(figsize=(4 * len(traces), 9), layout="constrained")
    grid = figure.add_gridspec(3, len(traces), height_ratios=[4, 2, 2.5])
    for column, (name, found) in enumerate(traces.items()):
        axes = figure.add_subplot(grid[0, column])
        axes.set_title(_label(name), parse_math=False)
        draw_tracks(axes, found)
        draw_slice(figure.add_subplot(grid[1, column]), found)
    draw_variation(figure.add_subplot(grid[2, :]), traces)
    return figure


def render(figure: Figure, kind: str) -> bytes:
    """The bytes of a file such as "png", "pdf" or "svg"."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in a script that the font lacks shows boxes
        figure.savefig(file, format=kind, dpi=150)
    return file.getvalue()
