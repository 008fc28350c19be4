"""One self-contained HTML page about a restoration. Its size does not grow with the clip's length."""

import base64
from collections.abc import Callable, Mapping
from importlib.resources import files
from typing import Any

import cv2
import jinja2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from turbulence.evaluation.footage import ScoredFrames, as_bytes, levels
from turbulence.evaluation.plots import draw_slice, draw_tracks, draw_variation, render, trace
from turbulence.evaluation.tilt_curves import draw_correlation
from turbulence.motion.tilt_statistics import TiltCorrelation

_PIXELS = 30e6  # of each side's frames together
_BYTES = 16e6  # of all the slider's pictures
_VIDEO_FRAMES, _VIDEO_SIDE = 48, 1920
_STILL_FRAMES, _STILL_SIDE = 8, 4096
_QUALITIES = (92, 80, 60, 30, 10)


def report_page(
    title: str,
    summary: str,
    estimates: Mapping[str, str],
    correlation: TiltCorrelation,
    before: ScoredFrames,
    after: ScoredFrames,
) -> str:
    """`before` and `after` are of one size and, unless `after` is a still, of one length."""
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True).render(
        title=title,
        summary=summary,
        estimates=estimates,
        correlation=correlation.distance and _plot(draw_correlation, correlation, 3.2),
        slider=_slider(before, after),
        motion=len(after) > 1 and _motion(before, after),
    )


def _slider(before: ScoredFrames, after: ScoredFrames) -> dict[str, Any]:
    most, side = (_VIDEO_FRAMES, _VIDEO_SIDE) if len(after) > 1 else (_STILL_FRAMES, _STILL_SIDE)
    scale = min(side / max(after.size), 1)
    height, width = (max(round(length * scale), 1) for length in after.size)
    count = min(int(_PIXELS / (height * width)), most)
    shown = before.middle(count), after.middle(count)
    black, white = levels(*shown[0].spread(3))
    budget = _BYTES / sum(map(len, shown))

    def encoded(frame: np.ndarray) -> str:
        small = cv2.resize(frame[..., ::-1], (width, height), interpolation=cv2.INTER_AREA)
        return _encode(as_bytes(small, black, white), budget, lossless=len(after) == 1)

    return {
        "pictures": [list(map(encoded, footage)) for footage in shown],
        "start": shown[0].indices.start,
        "step": shown[0].indices.step,
        "total": len(before),
        "width": width,
        "height": height,
        "scale": scale,
        "stretched": (black, white) != (0, 1),
    }


def _encode(bgr: np.ndarray, budget: float, lossless: bool) -> str:
    """The best encoding that fits."""
    full_colour = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    ways = [("jpeg", [cv2.IMWRITE_JPEG_QUALITY, quality, *full_colour * (quality > 90)]) for quality in _QUALITIES]
    for kind, options in [("png", [])] * lossless + ways:
        data = cv2.imencode(f".{kind}", bgr, options)[1].tobytes()
        if len(data) <= budget:
            break
    return _data_url(kind, data)


def _data_url(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _plot(draw: Callable[[Axes, Any], None], data: object, height: float) -> str:
    """Each plot is a picture of its own, so that a narrow screen can stack them."""
    figure = Figure(figsize=(4.6, height), layout="constrained")
    draw(figure.add_subplot(), data)
    return _data_url("png", render(figure, "png"))


def _motion(before: ScoredFrames, after: ScoredFrames) -> dict[str, Any]:
    traces = trace({"before": before, "after": after}, before)
    height, width = traces["after"].place.size
    return {
        "tracks": {name: _plot(draw_tracks, found, 0.7 + 3.8 * height / width) for name, found in traces.items()},
        "slices": {name: _plot(draw_slice, found, 2.4) for name, found in traces.items()},
        "row": traces["after"].row,
        "variation": _plot(draw_variation, traces, 3.2),
    }
