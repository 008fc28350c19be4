"""Several methods over several clips."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from turbulence import priors
from turbulence.errors import InputError
from turbulence.evaluation.case import SMALLEST_SIDE, Case
from turbulence.evaluation.footage import Source
from turbulence.evaluation.scoring import Perceptual, Scores, score
from turbulence.evaluation.table import Comparison
from turbulence.media.clip import Region
from turbulence.pixels import choose_device
from turbulence.progress import Progress, Stages
from turbulence.torch_state import plain_torch


@plain_torch()
def compare(
    cases: Mapping[str, Case],
    *,
    border: int = 8,
    match: bool = False,
    lpips: bool = False,
    weights: str | Path | None = None,
    device: str | torch.device | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Score each method on each clip, in memory that does not grow with a clip's length.

    Args:
        cases: The clips, by name.
        border: Pixels left out on each side, where tilt carries the scene in and out of view.
        match: First fit a shift, a gain and an offset, for a truth that was shot apart from the footage.
        lpips: Also give LPIPS, which needs the `priors` extra.
        weights: A folder that holds its weights, for offline use.
        device: The torch device that runs it. The other scores run on the CPU.
        progress: Called with a stage's name and the share of the whole job that is done.

    Raises:
        InputError: Before any long work, for options that can't be used.
    """
    if weights is not None and not lpips:
        raise InputError("--weights would go unused without --lpips.")
    for case in cases.values():
        most = (min(case.reference.size) - SMALLEST_SIDE) // 2
        if not 0 <= border <= most:
            raise InputError(f"--border must be from 0 to {most} for {case.reference}, got {border}.")
        if (lpips or match) and not case.truth:
            raise InputError(f"--{'lpips' if lpips else 'match'} needs a truth to compare with. Give --truth.")
    where = choose_device(device)
    perceptual = _load_lpips(weights, where) if lpips else None
    stages, scores = Stages({"score": 1}, len(cases) or 1, progress, where), {}
    for name, case in cases.items():
        with stages.run("score") as advance:
            scores[name] = score(case, border, match, perceptual, advance)
    return Comparison(scores)


def _load_lpips(weights: str | Path | None, device: torch.device) -> Perceptual:
    network = priors.load_lpips(weights, device)
    return lambda a, b: network(a.to(device), b.to(device))


def evaluate(
    restored: Source,
    *,
    truth: Source | None = None,
    input: Source | None = None,
    frames: slice | None = None,
    roi: Region | None = None,
    **options: Any,
) -> Scores:
    """Score one still or video. The arguments are those of `Case`, and the options those of `compare`.

    >>> truth = torch.rand(3, 1, 40, 40) / 2
    >>> round(evaluate(truth + 0.1, truth=truth).psnr)
    20
    """
    case = Case({"the result": restored}, truth=truth, input=input, frames=frames, roi=roi)
    return compare({"": case}, **options).scores[""]["the result"]
