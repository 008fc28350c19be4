"""Each preset on the development set, by kind of air: `python scripts/score_development.py`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from reproduction import run, say_means
from typer import Option

from turbulence import restore_image, restore_video
from turbulence.cli.text import say, say_table
from turbulence.evaluation import Case, Comparison, compare
from turbulence.evaluation.case import INPUT

sys.path.append(str(Path(__file__).parents[1]))  # for `training`, which is not installed
from training import development
from training.development import KINDS
from training.sequences import SimulatedFootage

PRESETS = ("fast", "default")


def as_still(footage: SimulatedFootage) -> Case:
    results = {"stack": restore_image(footage.frames, sharpen=0).image}
    results |= {preset: restore_image(footage.frames, preset=preset).image for preset in PRESETS}
    return Case(results, truth=footage.truth, input=footage.frames)


def as_video(footage: SimulatedFootage) -> Case:
    results = {preset: restore_video(footage.frames, preset=preset).frames for preset in PRESETS}
    return Case(results, truth=footage.truth, input=footage.frames)


def report(
    title: str,
    draw: Callable[[int], SimulatedFootage],
    restore: Callable[[SimulatedFootage], Case],
    count: int,
    base: str,
) -> None:
    """The means, then each kind's aligned PSNR and how often `default` is worse than `base`."""
    scores = {seed: compare({title: restore(draw(seed))}).scores[title] for seed in range(count * len(KINDS))}
    say_means(title, Comparison({str(seed): each for seed, each in scores.items()}), base, "aligned_psnr")
    rows = [["kind", *scores[0], f"below {base}"]]
    for kind in dict.fromkeys(KINDS):
        alike = {str(seed): each for seed, each in scores.items() if development.kind_of(seed) == kind}
        worse = sum(each["default"].aligned_psnr < each[base].aligned_psnr for each in alike.values())
        means = (f"{mean.aligned_psnr:.2f}" for mean in Comparison(alike).means.values())
        rows.append([kind, *means, f"{worse} of {len(alike)}"])
    say_table(rows)
    say()


def main(
    stills: Annotated[int, Option(min=0, help="Of each kind of air, and three times as many of `camera`.")] = 20,
    films: Annotated[int, Option(min=0, help="Of each kind of air, and three times as many of `camera`.")] = 6,
) -> None:
    """Restore simulated stills and films of scenes that no weight has seen, and score them."""
    if stills:
        report("stills", development.still, as_still, stills, "stack")
    if films:
        report("films", development.film, as_video, films, INPUT)


if __name__ == "__main__":
    run(main)
