"""A comparison's scores, for people, spreadsheets and programs."""

import csv
import io
import json
import re
from dataclasses import asdict, dataclass
from statistics import fmean, geometric_mean
from typing import Any

from turbulence.evaluation.scoring import Scores, ranked

MEAN = "(mean)"
_COLUMNS = {
    "psnr": ("PSNR", ".2f"),
    "ssim": ("SSIM", ".4f"),
    "aligned_psnr": ("aligned PSNR", ".2f"),
    "aligned_ssim": ("aligned SSIM", ".4f"),
    "lpips": ("LPIPS", ".4f"),
    "e_warp": ("E_warp", ".2e"),
    "xt_psnr": ("x-t PSNR", ".2f"),
    "sharpness": ("sharpness", ".4f"),
    "input_psnr": ("input PSNR", ".2f"),
    "jitter": ("jitter", ".2f"),
    "blurred": ("blurred", ""),
    "rank": ("rank", "d"),
}


@dataclass(frozen=True)
class Comparison:
    scores: dict[str, dict[str, Scores]]
    """By clip, then by method."""

    @property
    def means(self) -> dict[str, Scores]:
        """Each method's mean over the clips. E_warp's is geometric, since clips differ in it by orders of magnitude."""
        found: dict[str, list[Scores]] = {}
        for methods in self.scores.values():
            for method, scores in methods.items():
                found.setdefault(method, []).append(scores)
        means = {method: Scores(**{name: _mean(name, rows) for name in _COLUMNS}) for method, rows in found.items()}
        return ranked(means)

    def table(self) -> list[list[str]]:
        """A heading, then rows of rounded figures."""
        names, rows = self._rows()
        cells = [["clip", "method", *(_COLUMNS[name][0] for name in names)]]
        cells += [[clip, method, *map(_rounded, names, values)] for clip, method, *values in rows]
        return cells if len(self.scores) > 1 else [row[1:] for row in cells]

    def to_csv(self) -> str:
        names, rows = self._rows()
        text = io.StringIO()
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(["clip", "method", *names])
        writer.writerows([_inert(clip), _inert(method), *values] for clip, method, *values in rows)
        return text.getvalue()

    def to_json(self) -> str:
        return json.dumps({"clips": self.scores, "means": self.means}, indent=2, default=asdict) + "\n"

    def _rows(self) -> tuple[list[str], list[list[Any]]]:
        """The scores that any row has, and the rows: clip, method, then those scores."""
        groups = [*self.scores.items(), *([(MEAN, self.means)] if len(self.scores) > 1 else [])]
        rows = [(clip, method, asdict(scores)) for clip, methods in groups for method, scores in methods.items()]
        names = [name for name in _COLUMNS if any(values[name] is not None for *_, values in rows)]
        return names, [[clip, method, *(values[name] for name in names)] for clip, method, values in rows]


def _mean(name: str, rows: list[Scores]) -> Any:
    values = [value for row in rows if (value := getattr(row, name)) is not None]
    if not values:
        return None
    if name == "e_warp":
        return geometric_mean(values) if all(values) else 0.0
    return any(values) if name == "blurred" else fmean(values)


def _rounded(name: str, value: float | None) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else format(value, _COLUMNS[name][1])


def _inert(text: str) -> str:
    """Keeps a spreadsheet from running a name as a formula, even one that splits cells at semicolons or tabs.

    >>> print(_inert("=1+1.png"), _inert("a;@b"), _inert("a-b"))
    '=1+1.png a;'@b a-b
    """
    return re.sub(r"""(^|[;\t\r\n])(?=[\s"]*[-+=@\uff0b\uff0d\uff1d\uff20])""", r"\1'", text)
