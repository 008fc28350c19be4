import csv
import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from turbulence import evaluate, media


def save(path, frames):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with media.open_writer(path, frames[0]) as writer:
        for frame in frames:
            writer.write(frame)


@pytest.fixture
def clips(frames):
    for name, clip in (("b10", frames[:3]), ("b9", frames[3:])):
        save(f"truth/{name}/", clip)
        save(f"ours/{name}.mkv", clip // 2 * 2)
        save(f"cases/{name}/peer/", clip // 8 * 8)


def test_a_still_against_its_truth_and_input(run, frames):
    mean = frames.mean(0).round().astype(np.uint8)
    media.write_still(Path("mean.png"), mean)
    status, out, err = run("evaluate mean.png --truth in/9.png --input in")
    assert (status, err) == (0, "")
    heading, first, second, _ = out.splitlines()
    assert "E_warp" not in heading
    assert first.split()[:2] == ["(input)", f"{evaluate(frames[0], truth=frames[1]).psnr:.2f}"]
    assert second.split()[:2] == ["mean.png", f"{evaluate(mean, truth=frames[1]).psnr:.2f}"]


def test_without_a_truth_the_printed_winner_is_no_frozen_blur(run, frames):
    bent = frames.copy()
    bent[::2, 10:20], bent[::3, 20:30] = np.roll(frames[::2, 10:20], 1, 2), np.roll(frames[::3, 20:30], -1, 2)
    save("raw/", [cv2.GaussianBlur(frame, (0, 0), 0.7) for frame in bent])
    save("frozen/", [cv2.GaussianBlur(bent.mean(0), (0, 0), 3).astype(np.uint8)] * 6)
    lines = run("evaluate frozen in --input raw").out.splitlines()
    _, e_warps, *_, ranks = zip(*(line.split() for line in lines[1:4]), strict=True)
    assert np.argmin(np.float32(e_warps)) == 1
    assert (ranks, lines[-1]) == (("2", "-", "1"), "Steadiest without blurring: in.")
    assert run("evaluate frozen --input raw").out.splitlines()[-1] == "Steadiest without blurring: (input)."


def test_several_methods_over_several_clips(run, frames, clips):
    outcome = run("evaluate ours cases/{clip}/peer --truth truth --csv s.csv --json s.json --plots p.png")
    assert (outcome.status, outcome.err) == (0, "")
    rows = list(csv.DictReader(Path("s.csv").read_text().splitlines()))
    assert [(row["clip"], row["method"]) for row in rows] == [
        (clip, method) for clip in ("b9", "b10", "(mean)") for method in ("ours", "cases/{clip}/peer")
    ]
    expected = evaluate(frames[3:] // 8 * 8, truth=frames[3:]).psnr
    assert json.loads(Path("s.json").read_text())["clips"]["b9"]["cases/{clip}/peer"]["psnr"] == expected
    assert float(rows[1]["psnr"]) == expected
    assert all(media.read_still(Path(f"p-{clip}.png")).std() > 10 for clip in ("b9", "b10"))


def test_a_restored_part_and_printed_json(run, frames):
    save("part/", frames[1:5:2, 2:38, 4:44])
    outcome = run("evaluate part --truth in --frames 1:5:2 --roi 4,2,40,36 --json -")
    assert json.loads(outcome.out)["means"]["part"]["psnr"] == 100


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("truth/b9 --truth in", "truth/b9 is 3 frames of 48 x 40, but in is 6 frames of 48 x 40."),
        ("truth/b9 --input in", "truth/b9 is 3 frames of 48 x 40, but in is 6 frames of 48 x 40."),
        ("in --truth in --roi 0,0,40,40", "in is 6 frames of 48 x 40, but in is 6 frames of 40 x 40."),
        ("ours --truth in", "ours is a set of clips, but in is one clip."),
        ("nowhere --truth truth", "nowhere does not exist."),
        ("ours/{clip}0.mkv --truth truth", "lacks the clip b9, which truth has."),
        ("ours/{clip}.mp4", "Nothing matches"),
        ("in --lpips", "--lpips needs a truth"),
        ("in/8.png --plots p.png", "a still"),
        ("in --plots p.txt", "must end in"),
        ("in --plots in/p.png", "inside the input folder"),
        ("ours --csv ours/b9.mkv --overwrite", "is one of the inputs"),
        ("in --csv - --json -", "Only one"),
    ],
)
def test_refusals(run, clips, arguments, message):
    status, out, err = run(f"evaluate {arguments}")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_litter_is_no_clip_and_a_folder_of_arrays_is_one(run, frames, clips):
    Path("truth/notes.txt").write_text("shot at noon")
    Path("truth/.cache").mkdir()
    assert list(json.loads(run("evaluate truth/{clip} truth --json -").out)["clips"]) == ["b9", "b10"]
    Path("arrays/previews").mkdir(parents=True)
    for index, frame in enumerate(frames):
        np.save(f"arrays/{index}.npy", frame)
    assert json.loads(run("evaluate arrays --truth in --json -").out)["means"]["arrays"]["psnr"] == 100
