"""Rank pairs of CLIP prompts on a picture with a known truth: `python scripts/select_prompts.py sharp.png`."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress
from typer import Argument, Option

from turbulence import InputError, simulate
from turbulence.cli.failures import BAD_INPUT
from turbulence.convrt.prompts import PAPER_PAIRS, PromptPair, plot_ranking, select_prompts
from turbulence.media.outputs import check_outputs, write_whole
from turbulence.media.stills import read_still


def main(
    truth: Annotated[Path, Argument(help="A sharp picture.")],
    degraded: Annotated[
        Path | None, Option(help="The same through turbulence. Without it, one is simulated at D/r0 = 2.")
    ] = None,
    positive: Annotated[list[str] | None, Option(help="Adds a pair to the paper's six. Repeat it for more.")] = None,
    negative: Annotated[list[str] | None, Option(help="The other half of each added pair.")] = None,
    plot: Annotated[Path, Option(help="The PNG to write.")] = Path("prompts.png"),
    steps: int = 200,
    weights: Annotated[Path | None, Option(help="A folder with the weights, for offline use.")] = None,
    seed: int = 0,
    device: str | None = None,
    overwrite: bool = False,
) -> None:
    """Rank pairs of prompts by how well their CLIP loss follows LPIPS while a fit removes turbulence."""
    positive, negative = positive or [], negative or []
    if len(positive) != len(negative):
        raise InputError(f"each --positive needs one --negative, got {len(positive)} and {len(negative)}")
    if plot.suffix.lower() != ".png":
        raise InputError(f"--plot must name a .png file, got {plot}")
    pairs = [*PAPER_PAIRS, *map(PromptPair, positive, negative)]
    sharp = read_still(truth)
    seen = read_still(degraded) if degraded else simulate(sharp, d_over_r0=2, seed=seed, device=device)[0]
    check_outputs([plot], [truth, degraded or truth], overwrite)

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("fitting", total=1)
        ranking = select_prompts(
            seen,
            sharp,
            pairs,
            steps=steps,
            weights=weights,
            seed=seed,
            device=device,
            advance=lambda share: bar.advance(task, share),
        )

    print("pair  Kendall  Spearman  positive / negative")
    for score in ranking.scores:
        pair = score.pair
        print(f"{score.number:4}  {score.kendall:7.3f}  {score.spearman:8.3f}  {pair.positive} / {pair.negative}")
    picture = io.BytesIO()
    plot_ranking(ranking).savefig(picture, format="png")
    write_whole(plot, picture.getvalue())


if __name__ == "__main__":
    try:
        typer.run(main)
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(BAD_INPUT)
