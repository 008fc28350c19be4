"""`restore --report`."""

from collections.abc import Iterable
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from turbulence import media
from turbulence.cli.results import summary

if TYPE_CHECKING:
    from turbulence.restoration import Restoration


def write_report(
    path: Path, result: "Restoration", before: Iterable[np.ndarray], after: Iterable[np.ndarray], title: str
) -> None:
    """Write the page. `before` are the frames that were restored, cut to the region, and `after` is what came of them.

    Both have a `len`, and are read several times, a frame at a time. A still's `after` is one picture.
    """
    media.write_whole(path, f"<!doctype html><title>{escape(title)}</title><p>{escape(summary(result))}".encode())
