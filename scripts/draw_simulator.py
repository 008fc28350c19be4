"""Draw the pictures of docs/simulator.md: `python scripts/draw_simulator.py`."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from turbulence import media, simulate
from turbulence.cli.demo import PICTURE

DOCS = Path(__file__).parents[1] / "docs"
SIDE = 160  # pixels of a panel, each shown as one
Row = dict[str, np.ndarray]


def scene() -> np.ndarray:
    """A face, above a grid that shows the tilt and stars that show the blur."""
    picture = media.read_still(PICTURE)[:SIDE, 36 : 36 + SIDE] / 255
    chart = picture[-48:]
    chart[:, :80], chart[:, 80:] = 0.9, 0
    chart[4::10, :80] = chart[:, 4:80:10] = 0
    chart[12::24, 94::26] = 14  # overexposed, as stars are
    return picture


def frame(**options: Any) -> np.ndarray:
    return np.asarray(simulate(scene(), **{"d_over_r0": 3, "seed": 2} | options))[0]


def tilt_in_time(**options: Any) -> np.ndarray:
    """The x tilt along one row, with time running down, blue where it is negative."""
    truth = simulate(np.zeros((1, SIDE)), d_over_r0=3, footprint=20, count=SIDE, blur=False, truth=True, **options)
    tilt = np.asarray(truth.tilt)[:, 0, :, :1] / 4
    return 1 - tilt.clip(0) * [0.2, 0.8, 0.9] + tilt.clip(None, 0) * [0.9, 0.6, 0.2]


def save(name: str, *rows: Row) -> None:
    cell, title = SIDE + 6, 22
    width, height = cell * max(map(len, rows)), (cell + title) * len(rows)
    figure = Figure((width / 100, height / 100), dpi=100)
    for down, row in enumerate(rows):
        top = height - down * (cell + title)
        for across, (label, picture) in enumerate(row.items()):
            figure.figimage(picture.clip(0, 1), across * cell + 3, top - title - SIDE)
            figure.text((across + 0.5) * cell / width, (top - title + 6) / height, label, ha="center", size=9)
    figure.savefig(DOCS / f"simulator-{name}.jpg", pil_kwargs={"quality": 88, "optimize": True})


def main() -> None:
    ramp = np.linspace(0, 6, SIDE) * np.ones((SIDE, 1))
    save(
        "air",
        {f"d_over_r0={value}": frame(d_over_r0=value) for value in (0, 1, 3, 8)}
        | {"a map, 0 left to 6 right": frame(d_over_r0=ramp)},
        {f"sampling={value}": frame(sampling=value) for value in (1, 4)}
        | {f"footprint={value}": frame(footprint=value) for value in (10, 25, 300)},
    )
    save(
        "model",
        {"the scene": scene(), "d_over_r0=3": frame(), "blur=False": frame(blur=False), "tilt=False": frame(tilt=False)}
        | {"noise=0.05": frame(noise=0.05)},
        {"d_over_r0=7": frame(d_over_r0=7), 'psf="exact"': frame(d_over_r0=7, psf="exact")}
        | {"footprint=10": frame(footprint=10), "scatter=False": frame(footprint=10, scatter=False)},
    )
    motions: list[dict[str, Any]] = [{"boiling": 0.05}, {"wind": (0.05, 0)}, {"wind": (-0.15, 0)}]
    motions.append({"wind": (0.05, 0), "boiling": 0.05})
    labels = ["boiling=0.05", "wind=(0.05, 0)", "wind=(-0.15, 0)", "wind and boiling"]
    save("time", {"neither": tilt_in_time()} | {a: tilt_in_time(**b) for a, b in zip(labels, motions, strict=True)})


if __name__ == "__main__":
    main()
