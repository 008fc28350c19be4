import numpy as np
import pytest

from turbulence.evaluation import Case
from turbulence.evaluation.footage import ScoredFrames
from turbulence.evaluation.plots import plot_motion, render, trace


def test_a_large_long_clip_is_traced_in_its_middle_where_it_has_detail(photo):
    frame = np.pad(photo[..., 1], [(0, 0), (600, 0)])
    clip = ScoredFrames.open([frame] * 1000, "clip")
    found = trace({"clip": clip}, clip)["clip"]
    assert found.place.indices == range(470, 530)
    assert found.place.columns.stop >= 726
    assert found.tracks[..., 0].min() > 590
    assert (found.slice[..., 0] == frame[found.row, found.place.columns]).all()
    assert found.shares[0] == pytest.approx(1)


@pytest.mark.filterwarnings("error")
def test_names_stay_text_and_blank_video_plots(pan):
    name = "_$\\frac$ 熱\udcff"
    figure = plot_motion(Case({name: np.zeros_like(pan[:2])}, truth=pan[:2]))
    assert render(figure, "png").startswith(b"\x89PNG")
    assert [axes.get_title() for axes in figure.axes[:4:2]] == ["_$\\frac$ 熱?", "(truth)"]
    assert len(figure.axes[-1].get_legend().get_texts()) == 2
