"""What the scripts that reproduce the papers share: the clean scenes, the choice of rows, and the tables."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
import typer

from turbulence import InputError, media
from turbulence.cli.failures import BAD_INPUT
from turbulence.cli.text import say, say_table
from turbulence.evaluation import Comparison
from turbulence.media.inputs import natural_key

SMALLEST = 32  # pixels: enough to score inside the border

Size = Annotated[int, typer.Option(min=SMALLEST, help="Each scene's middle square is shrunk to at most this side.")]
Only = Annotated[list[str] | None, typer.Option(help="Run just this row. Repeat it for more.")]
Json = Annotated[Path | None, typer.Option("--json", help="A file for the options and every scene's scores.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32)]
Method = Callable[[np.ndarray], np.ndarray]


def entries(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    visible = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted(visible, key=lambda path: natural_key(path.name))


def square(picture: np.ndarray, size: int, name: Path) -> np.ndarray:
    """The middle square, shrunk to `size`. It is never enlarged, which would make the truth soft."""
    height, width = picture.shape[:2]
    side = min(height, width)
    if side < SMALLEST:
        raise InputError(f"{name} is {width} x {height}, but each side needs at least {SMALLEST} pixels.")
    middle = picture[(height - side) // 2 :, (width - side) // 2 :][:side, :side]
    return cv2.resize(middle, (min(side, size),) * 2, interpolation=cv2.INTER_AREA)


def check_rows(only: Sequence[str] | None, rows: Iterable[str]) -> None:
    if unknown := [name for name in only or () if name not in rows]:
        raise InputError(f"There is no row {unknown[0]}. --only takes {', '.join(rows)}.")


def restore_all(methods: Mapping[str, Method], frames: np.ndarray, title: str) -> dict[str, np.ndarray]:
    results = {}
    for name, method in methods.items():
        start = time.perf_counter()
        results[name] = method(frames)
        say(f"{title}, {name}: {time.perf_counter() - start:.1f} s")
    return results


def say_means(title: str, comparison: Comparison, reference: str, score: str) -> None:
    """Each row's means, and its least and greatest gain on any one scene, which show whether a mean can be trusted."""
    heading, *rows = Comparison({"": comparison.means}).table()
    if reference in comparison.means:
        heading.append(f"{score} less that of {reference}")
        for row in rows:
            pairs = ((each[row[0]], each[reference]) for each in comparison.scores.values())
            gains = [getattr(one, score) - getattr(other, score) for one, other in pairs]
            row.append(f"{min(gains):+.2f} to {max(gains):+.2f}")
    say()
    say(f"{title}, mean of {len(comparison.scores)}")
    say_table([heading, *rows])
    say()


def write_json(path: Path, options: Mapping[str, Any], tables: Mapping[str, Comparison]) -> None:
    found = {"options": options, "tables": {title: json.loads(table.to_json()) for title, table in tables.items()}}
    media.write_whole(path, json.dumps(found, indent=2).encode())


def run(main: Callable[..., None]) -> None:
    try:
        typer.run(main)
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(BAD_INPUT)
