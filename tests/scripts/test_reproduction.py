import json
from pathlib import Path

import cv2
import pytest

from turbulence.tmfs.paper import ABLATIONS

TMFS = "reproduce_tmfs images --size 32 --frames 4 --steps 3 --warm-up-steps 20 --d-over-r0 2"
CONVRT = "reproduce_convrt clips --size 48 --frames 6 --steps 30"


@pytest.fixture(autouse=True)
def _scenes(tmp_path, photo):
    for folder in ("images", "clips/pan", "empty", "tiny"):
        (tmp_path / folder).mkdir(parents=True)
    cv2.imwrite(str(tmp_path / "images/face.png"), photo[:, :100])
    cv2.imwrite(str(tmp_path / "tiny/dot.png"), photo[:20])
    for time in range(7):
        cv2.imwrite(str(tmp_path / f"clips/pan/{time}.png"), photo[:96, time : time + 110, 1])
    for folder in ("images", "clips"):
        (tmp_path / folder / "notes.txt").write_text("not a scene")


def means(name):
    (table,) = json.loads(Path(name).read_text())["tables"].values()
    return table["means"]


def test_tmfs(run):
    status, printed = run(f"{TMFS} --json all.json")
    found = means("all.json")
    assert status == 0
    assert list(found) == ["(input)", "stack", "fast", "default", "paper", "other-seed", *ABLATIONS]
    assert len({found[row]["psnr"] for row in ("stack", "fast", "default", "paper", "other-seed", "T+L0")}) == 6
    assert f"{found['T+L0']['psnr']:.2f}" in printed

    run(f"{TMFS} --only default --json one.json")
    assert means("one.json") == {row: pytest.approx(found[row]) for row in ("(input)", "default")}


def test_convrt_goes_without_priors_that_are_absent(run):
    status, printed = run(f"{CONVRT} --weights empty --json all.json")
    found = means("all.json")
    assert status == 0
    assert printed.count("Going without") == 4
    assert list(found) == ["(input)", "supervision", "fit", "default"]
    assert found["supervision"]["sharpness"] > found["(input)"]["sharpness"]
    assert found["fit"]["e_warp"] < found["supervision"]["e_warp"] / 2


def test_convrt_takes_another_restorer(run):
    run(f"{CONVRT} --weights empty --restorer numpy:copy --only supervision --json one.json")
    assert means("one.json")["supervision"] == means("one.json")["(input)"]


@pytest.mark.priors
def test_convrt_switches_each_prior(run, prior_weights):
    run(f"{CONVRT} --steps 3 --weights {prior_weights} --prior clip --prior lpips --json all.json")
    fits = {name: row["lpips"] for name, row in means("all.json").items() if name.startswith("fit")}
    assert list(fits) == ["fit", "fit+lpips", "fit+clip", "fit+lpips+clip"]
    assert len(set(fits.values())) == 4


def test_sample_scenes(run):
    assert run("sample_scenes made")[0] == 0
    assert len(list(Path("made/images").iterdir())) == 3
    for clip in ("pan", "passer"):
        first, *_, last = (cv2.imread(str(path)) for path in sorted(Path("made/clips", clip).iterdir()))
        assert (first[:100] == last[:100]).all() == (clip == "passer")
        assert (first != last).any()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("reproduce_tmfs nowhere", "not a folder"),
        ("reproduce_tmfs empty", "no image"),
        ("reproduce_tmfs tiny", "at least 32 pixels"),
        ("reproduce_tmfs images --only best", "no row best"),
        ("reproduce_tmfs images --only T+L0 --d-over-r0 1", "--ablate-at"),
        ("reproduce_tmfs images --json images/notes.txt", "notes.txt"),
        ("reproduce_convrt images", "no clip"),
        ("reproduce_convrt clips --prior vgg", "no prior vgg"),
        ("reproduce_convrt clips --restorer numpy:absent", "--restorer"),
    ],
)
def test_bad_input_is_one_line(run, line, cause):
    status, printed = run(line)
    assert (status, printed.count("\n")) == (2, 1)
    assert cause in printed
