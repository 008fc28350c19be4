import io
import runpy
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from turbulence import InputError
from turbulence.convrt.prompts import PAPER_PAIRS, PromptPair, plot_ranking, rank, select_prompts

SCRIPT = Path(__file__).parents[2] / "scripts/select_prompts.py"


def test_pairs_are_ranked_by_their_order_alone():
    ranking = rank(PAPER_PAIRS[:3], [0, 1, 2, 3], [4, 3, 2, 1], [[1, 2, 3, 4], [4, 2, 3, 1], [900, 0.3, 0.2, -7]])
    assert [(score.number, score.kendall, score.spearman) for score in ranking.scores] == [
        pytest.approx(row) for row in [(3, 1, 1), (2, 2 / 3, 0.8), (1, -1, -1)]
    ]
    with pytest.raises(InputError, match="nothing to rank"):
        rank(PAPER_PAIRS[:1], [0, 1], [1, 1], [[1, 2]])


def test_a_prompt_stays_text_in_the_plot():
    figure = plot_ranking(rank([PromptPair(r"$\nothing$", "_cheap")], [0, 1], [2, 1], [[2, 1]]))
    figure.savefig(io.BytesIO(), format="png", dpi=20)
    assert figure.legends[0].get_texts()[0].get_text() == r"1: $\nothing$  /  _cheap"


def test_bad_pictures_are_refused_before_any_loading(photo):
    for degraded, truth, cause in [
        (photo[:100], photo, r"\(100, 128, 3\).*\(128, 128, 3\)"),
        (photo, photo, "differ"),
        (np.full(photo.shape, np.nan), photo, "finite"),
        (photo[:15], photo[-15:], "shorter side"),
    ]:
        with pytest.raises(InputError, match=cause):
            select_prompts(degraded, truth, weights="nowhere")


@pytest.mark.priors
def test_lpips_falls_and_a_swapped_pair_has_the_opposite_score(prior_weights, photo):
    truth, pairs = photo[16:48, 48:80], [PromptPair("sharp", "soft"), PromptPair("soft", "sharp")]
    ranking = select_prompts(cv2.blur(truth, (3, 3)), truth, pairs, steps=20, weights=prior_weights)
    best, worst = ranking.scores
    assert ranking.lpips[-1] < 0.9 * ranking.lpips[0]
    assert len(best.losses) == len(ranking.lpips) == len(ranking.steps)
    assert best.kendall == -worst.kendall > 0


@pytest.mark.priors
def test_the_script_adds_a_pair_plots_and_overwrites_nothing(prior_weights, photo, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("sharp.png", photo[:32, :48])
    options = ["--positive", "crisp", "--negative", "hazy", "--steps", "4", "--weights", str(prior_weights)]
    monkeypatch.setattr(sys, "argv", [SCRIPT.name, "sharp.png", *options])
    for status in (0, 2):
        with pytest.raises(SystemExit) as ended:
            runpy.run_path(SCRIPT, run_name="__main__")
        assert ended.value.code == status
    printed = capsys.readouterr()
    assert sorted(int(line.split()[0]) for line in printed.out.splitlines()[1:]) == [1, 2, 3, 4, 5, 6, 7]
    assert "crisp / hazy" in printed.out
    assert "prompts.png" in printed.err
    assert cv2.imread("prompts.png") is not None
