"""`restore --report`."""

from pathlib import Path
from typing import TYPE_CHECKING

from turbulence import media
from turbulence.cli.results import summary

if TYPE_CHECKING:
    from turbulence.evaluation.footage import Source
    from turbulence.restoration import Restoration


def write_report(path: Path, result: "Restoration", before: "Source", after: "Source", title: str) -> None:
    """`before` are the frames that were restored, cut to the region, and `after` is what came of them."""
    from turbulence.evaluation.footage import Footage
    from turbulence.evaluation.report import report_page

    forms = {
        "Strength, D/r0": (result.d_over_r0, "{:.2f}"),
        "Sampling": (result.sampling, "{:.2f} pixels per \N{GREEK SMALL LETTER LAMDA}/D"),
        "Tilt": (result.tilt_rms, "{:.2f} pixels rms"),
        "Noise": (result.noise, "{:.2%} of white"),
    }
    estimates = {name: "not estimated" if value is None else form.format(value) for name, (value, form) in forms.items()}
    sides = Footage.open(before, "the input"), Footage.open(after, "the output")
    page = report_page(title, summary(result), estimates, result.tilt_correlation, *sides)
    media.write_whole(path, page.encode(errors="backslashreplace"))  # a file's name need not be UTF-8
