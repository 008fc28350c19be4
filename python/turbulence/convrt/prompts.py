"""Which prompts should guide a fit: those whose CLIP loss falls as LPIPS does (the paper's section 4.5)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch

from turbulence.convrt.fields import VideoField
from turbulence.convrt.losses import text_loss
from turbulence.convrt.paper import FieldSettings, descend
from turbulence.errors import InputError, require_within
from turbulence.pixels import Pictures, as_float, as_tensor, choose_device
from turbulence.priors import Priors, PriorSettings, PromptPair, load_clip, load_lpips
from turbulence.priors.sources import Folder, check_available
from turbulence.progress import Advance
from turbulence.torch_state import plain_torch

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NATURAL, _LOW_RESOLUTION = PriorSettings.positive, "a low-resolution image with mosaic and turbulence distortion"
PAPER_PAIRS = (
    PromptPair("a sharp image", "a blur image"),
    PromptPair("a sharp image", "a image with blur and turbulence distortion"),
    PromptPair(_NATURAL, PriorSettings.negative),
    PromptPair(_NATURAL, "a degraded image with mosaic and turbulence distortion"),
    PromptPair(_NATURAL, _LOW_RESOLUTION),
    PromptPair(f"{_NATURAL} with table and alarm clock and books", _LOW_RESOLUTION),
)
"""Table 2, word for word."""

_MOST_RECORDS = 50
_SMALLEST = 16  # pixels; LPIPS halves a picture four times


@dataclass(frozen=True)
class PromptScore:
    number: int
    """The pair's place in the list that was given, from 1."""
    pair: PromptPair
    losses: list[float]
    kendall: float
    spearman: float


@dataclass(frozen=True)
class PromptRanking:
    steps: list[int]
    """The steps at which LPIPS and the losses were recorded."""
    lpips: list[float]
    scores: list[PromptScore]
    """Best first, by the sum of the two correlations."""


def rank(
    pairs: Sequence[PromptPair], steps: list[int], lpips: list[float], losses: Sequence[list[float]]
) -> PromptRanking:
    """Orders the pairs by how well each one's curve of losses follows the LPIPS curve."""
    from scipy.stats import kendalltau, spearmanr

    if any(len(set(curve)) < 2 for curve in (lpips, *losses)):
        raise InputError("the fit changed nothing that LPIPS or CLIP can see, so there is nothing to rank")
    scores = [
        PromptScore(number, pair, curve, float(kendalltau(lpips, curve)[0]), float(spearmanr(lpips, curve)[0]))
        for number, (pair, curve) in enumerate(zip(pairs, losses, strict=True), 1)
    ]
    return PromptRanking(steps, lpips, sorted(scores, key=lambda score: -score.kendall - score.spearman))


@plain_torch()
def select_prompts(
    degraded: Pictures,
    truth: Pictures,
    pairs: Sequence[PromptPair] = PAPER_PAIRS,
    *,
    steps: int = 200,
    weights: Folder = None,
    seed: int = 0,
    device: str | torch.device | None = None,
    advance: Advance = lambda share: None,
) -> PromptRanking:
    """Leads ConVRT's fields from one degraded picture to its truth, and ranks the pairs by what CLIP saw on the way.

    Pictures are NumPy (H, W[, C]) or torch (C, H, W). No prompt steers this fit, so that none is favoured.
    """
    where = choose_device(device)
    start, goal = (as_float(as_tensor(picture))[None].to(where) for picture in (degraded, truth))
    if start.shape != goal.shape:
        raise InputError(f"the degraded picture is {tuple(degraded.shape)}, but the truth is {tuple(truth.shape)}")
    if not (start + goal).isfinite().all() or start.equal(goal):
        raise InputError("the degraded picture and the truth must be finite, and must differ")
    require_within("the pictures' shorter side", min(goal.shape[-2:]), _SMALLEST)
    require_within("the number of pairs", len(pairs), 1)
    require_within("steps", steps, 3)
    require_within("seed", seed, 0, 2**63)
    settings = FieldSettings(steps, priors=PriorSettings(clip=False, depth=False, enhancer=False, weights=weights))
    check_available(["lpips", "clip"], weights)
    # In float32, since rounding would shuffle the ranks of nearby records.
    clip, lpips = load_clip(weights, where, pairs), load_lpips(weights, where)

    recorded, records = range(0, steps, -(-steps // _MOST_RECORDS)), []
    for step, picture in enumerate(
        descend(VideoField(start, settings.shape, seed), goal, settings, Priors(lpips), seed)
    ):
        if step in recorded:
            records.append(torch.cat([lpips(picture, goal), text_loss(clip(picture))]))
        advance(1 / steps)
    distances, *losses = torch.stack(records).T.tolist()
    return rank(pairs, list(recorded), distances, losses)


def plot_ranking(ranking: PromptRanking) -> "Figure":
    """The paper's figure 8: each pair's CLIP loss against LPIPS, and the correlations."""
    from matplotlib.figure import Figure

    figure = Figure((11, 4 + 0.22 * len(ranking.scores)), layout="constrained")
    curves, bars = figure.subplots(1, 2)
    scores = sorted(ranking.scores, key=lambda score: score.number)
    for score in scores:
        label = f"{score.number}: {score.pair.positive}  /  {score.pair.negative}"
        curves.plot(ranking.lpips, score.losses, ".-", label=label)
    curves.set(xlabel="LPIPS to the truth (the fit runs from left to right)", ylabel="CLIP loss")
    curves.invert_xaxis()
    for text in figure.legend(loc="outside lower center", frameon=False).get_texts():
        text.set_parse_math(False)

    numbers = [score.number for score in scores]
    for name, offset, colour in (("kendall", -0.2, "0.3"), ("spearman", 0.2, "0.7")):
        heights = [getattr(score, name) for score in scores]
        drawn = bars.bar([number + offset for number in numbers], heights, 0.4, color=colour, label=name.title())
        bars.bar_label(drawn, fmt="%.2f", fontsize=7)
    bars.set(xlabel="pair", xticks=numbers, ylabel="rank correlation with LPIPS", ylim=(-1.1, 1.1))
    bars.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return figure
