import csv
import json

import pytest

from turbulence.evaluation import Comparison, Scores


def test_means_and_gaps():
    found = Comparison(
        {"a": {"m": Scores(20, e_warp=1e-2)}, "b": {"m": Scores(30, e_warp=1e-4)}, "still": {"m": Scores(40)}}
    )
    assert found.table()[0] == ["clip", "method", "PSNR", "E_warp"]
    assert found.table()[3:] == [["still", "m", "40.00", "-"], ["(mean)", "m", "30.00", "1.00e-03"]]
    assert json.loads(found.to_json())["means"]["m"]["e_warp"] == pytest.approx(1e-3)


def test_one_blurred_clip_costs_a_method_its_rank_in_the_mean():
    jitters = {"a": (1, 3), "b": (2, 1), "c": (0.1, 0.1)}
    found = Comparison(
        {
            f"clip {clip}": {m: Scores(jitter=j[clip], blurred=(m, clip) == ("c", 0)) for m, j in jitters.items()}
            for clip in (0, 1)
        }
    )
    assert [row[-1] for row in found.table()[-3:]] == ["2", "1", "-"]


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "a;=1", 'a",=1', "a\n=1"])
def test_no_csv_cell_is_a_formula(name):
    text = Comparison({name: {name: Scores(-3.5)}}).to_csv()
    clip, method, psnr = list(csv.reader(text.splitlines(keepends=True)))[1]
    assert (clip.replace("'", ""), method, psnr) == (name, clip, "-3.5")
    for delimiter in ",;\t":
        cells = [cell for row in csv.reader(text.splitlines(keepends=True), delimiter=delimiter) for cell in row]
        assert [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))] in ([], ["-3.5"])
