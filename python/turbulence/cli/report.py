"""`restore --report`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from turbulence import media
from turbulence.cli.results import summary
from turbulence.media.clip import Region

if TYPE_CHECKING:
    from turbulence.evaluation.footage import Source
    from turbulence.restoration import Restoration, VideoRestoration


def write_report(
    path: Path,
    result: "Restoration | VideoRestoration",
    before: "Source",
    after: "Source",
    title: str,
    frames: slice | None = None,
    roi: Region | None = None,
) -> None:
    """`after` is what came of the `frames` and the `roi` of `before`."""
    from turbulence.evaluation.footage import ScoredFrames
    from turbulence.evaluation.report import report_page

    forms = {
        "Strength, D/r0": (result.d_over_r0, "{:.2f}"),
        "Sampling": (result.sampling, "{:.2f} pixels per \N{GREEK SMALL LETTER LAMDA}/D"),
        "Tilt": (result.tilt_rms, "{:.2f} pixels rms"),
        "Noise": (result.noise, "{:.2%} of white"),
    }
    estimates = {
        name: "not estimated" if value is None else form.format(value) for name, (value, form) in forms.items()
    }
    sides = (
        replace(ScoredFrames.open(before, "the input"), forgiving=True).cut(frames, roi),
        ScoredFrames.open(after, "the output"),
    )
    page = report_page(title, summary(result), estimates, result.tilt_correlation, *sides)
    media.write_whole(path, page.encode(errors="backslashreplace"))  # a file's name need not be UTF-8
