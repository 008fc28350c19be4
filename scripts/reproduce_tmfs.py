"""TMFS's table and ablations, on any folder of clean images: `python scripts/reproduce_tmfs.py FOLDER`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from reproduction import Json, Only, Seed, Size, check_rows, entries, restore_all, run, say_means, square, write_json
from typer import Argument, Option

from turbulence import InputError, media, restore_image, simulate
from turbulence.evaluation import Case, Comparison, compare
from turbulence.media.formats import may_be_frame
from turbulence.optics.parameters import MAX_D_OVER_R0
from turbulence.settings import PRESETS
from turbulence.tmfs.paper import ABLATIONS, PaperSettings

TABLE = ("stack", "fast", "default", "paper")
RESEEDED = "other-seed"  # `paper` from another start: an ablation that changes less has shown nothing
ROWS = (*TABLE, RESEEDED, *ABLATIONS)


def restore(row: str, published: PaperSettings, seed: int, device: str | None, frames: np.ndarray) -> np.ndarray:
    if row == "stack":
        return restore_image(frames, sharpen=0, device=device).image
    if row in ("fast", "default"):
        return restore_image(frames, preset=row, device=device).image
    settings = replace(PRESETS["paper"], tmfs=replace(published, **ABLATIONS.get(row, {})))
    return restore_image(frames, preset=settings, seed=seed + (row == RESEEDED), device=device).image


def main(
    folder: Annotated[Path, Argument(help="Clean images.")],
    d_over_r0: Annotated[list[float], Option(min=0, max=MAX_D_OVER_R0, help="A table for each.")] = (1, 2, 3),
    ablate_at: Annotated[list[float], Option(help="The tables that also get the ablations.")] = (2,),
    size: Size = 256,
    frames: Annotated[int, Option(min=2)] = 20,
    steps: Annotated[int, Option(min=1)] = PaperSettings.steps,
    warm_up_steps: Annotated[int, Option(min=1)] = PaperSettings.warm_up_steps,
    only: Only = None,
    json_file: Json = None,
    overwrite: bool = False,
    seed: Seed = 0,
    device: str | None = None,
) -> None:
    """Simulate turbulence on each image, restore it blind by TMFS, its ablations and our presets, and score them."""
    check_rows(only, ROWS)
    offered = {strength: ROWS if strength in ablate_at else TABLE for strength in d_over_r0}
    plan = {strength: rows for strength in offered if (rows := [r for r in offered[strength] if r in (only or ROWS)])}
    if missed := [row for row in only or () if not any(row in rows for rows in plan.values())]:
        raise InputError(f"{missed[0]} is an ablation, but no --d-over-r0 is among --ablate-at.")
    truths = {path: square(media.read_still(path), size, path) for path in entries(folder) if may_be_frame(path)}
    if not truths:
        raise InputError(f"{folder} holds no image.")
    media.check_outputs([json_file] if json_file else [], list(truths), overwrite)

    published, tables = PaperSettings(steps=steps, warm_up_steps=warm_up_steps), {}
    for strength, rows in plan.items():
        title, scores = f"D/r0 = {strength:g}", {}
        methods = {row: partial(restore, row, published, seed, device) for row in rows}
        for number, (path, truth) in enumerate(truths.items()):
            seen = simulate(truth, d_over_r0=strength, count=frames, seed=seed + number, device=device)
            results = restore_all(methods, seen, f"{title}, {path.name}")
            scores |= compare({path.name: Case(results, truth=truth, input=seen)}).scores
        tables[title] = Comparison(scores)
        say_means(title, tables[title], "paper", "aligned_psnr")
    if json_file:
        options = {"size": size, "frames": frames, "steps": steps, "warm_up_steps": warm_up_steps, "seed": seed}
        write_json(json_file, options, tables)


if __name__ == "__main__":
    run(main)
