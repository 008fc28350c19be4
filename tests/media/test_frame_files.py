import cv2
import numpy as np
import pytest
from astropy.io import fits

from turbulence.media import open_clip


def fill(folder, *series):
    """Each series is a pattern and its numbers. Names tell the size and depth."""
    for pattern, numbers in series:
        for name in map(pattern.format, numbers):
            picture = np.zeros(
                (8, 8) if "small" in name else (16, 16), np.uint16 if name.endswith((".tif", ".fit")) else np.uint8
            )
            fits.writeto(folder / name, picture) if name.endswith(".fit") else cv2.imwrite(folder / name, picture)
    return folder


FIVE, SIX = range(5), range(6)


@pytest.mark.parametrize(
    ("frames", "others"),
    [
        ("{}.fit", [("{}.jpg", FIVE), ("{}_small.jpg", FIVE)]),
        ("{}.fit", [("{}.jpg", SIX), ("stacked.jpg", [0])]),
        ("{}.fit", [("{}.fit.png", FIVE)]),
        ("{}.png", [("{}.jpg", FIVE), ("{}.webp", FIVE)]),
        ("{}.tif", [("{}.png", FIVE)]),
        ("f{}.jpg", [("small_f{}.png", FIVE)]),
        ("f{}.jpg", [("f{}.tif", [2])]),
        ("f_{}.png", [("f_{} copy.png", FIVE), ("f_{} (1).png", [1, 2])]),
        ("f_{}.png", [("stacked.png", [0]), ("small.png", [0])]),
        ("f_{}.png", [("small_{}.png", FIVE)]),
        ("f_{}.png", [("dark_{}.fit", range(3))]),
        ("raw_{}.png", [("preview_{}.jpg", SIX)]),
    ],
)
def test_previews_copies_and_strays_are_no_frames(tmp_path, frames, others):
    fill(tmp_path, (frames, FIVE), *others)
    for clip in (open_clip(tmp_path), open_clip(*tmp_path.iterdir())):
        assert [path.name for path in clip.files] == list(map(frames.format, FIVE))
        assert others[0][0].format(others[0][1][0]) in clip.remarks[0]


@pytest.mark.parametrize(
    ("names", "array"),
    [
        (["{}.npy"], np.eye(4)),
        (["{}.npy"], np.zeros((48, 64, 2))),
        (["{}_depth.npy"], np.zeros((48, 64))),
        (["{}_thumb.tif"], np.zeros((24, 32), np.uint16)),
        (["{}_preview.jpg"], np.zeros((96, 128), np.uint8)),
        (["{}-32x24.png", "{}-33x25.png"], np.zeros((24, 32), np.uint8)),
    ],
    ids=["pose", "flow", "depth", "deep thumbnail", "large preview", "two thumbnails"],
)
def test_sidecars_lose_to_the_frames_though_deeper_or_larger(tmp_path, names, array):
    for index in FIVE:
        cv2.imwrite(tmp_path / f"{index}.png", np.zeros((48, 64), np.uint8))
        for name in names:
            (np.save if name.endswith(".npy") else cv2.imwrite)(tmp_path / name.format(index), array)
    assert [path.name for path in open_clip(tmp_path).files] == [f"{index}.png" for index in FIVE]


@pytest.mark.parametrize("shots", [("", "(0)"), ("", "_1", "_2")])
def test_the_shots_of_a_burst_are_no_copies(tmp_path, shots):
    stems = [f"IMG_12000{second}{shot}" for second in FIVE for shot in shots]
    for index, stem in enumerate(stems):
        cv2.imwrite(tmp_path / f"{stem}.png", np.full((16, 16), index, np.uint8))
    assert [frame[0, 0] for frame in open_clip(tmp_path)] == list(range(len(stems)))


def test_copies_of_frames_that_have_no_numbers(tmp_path):
    fill(tmp_path, ("{}.png", "abc"), ("{}.jpg", "abc"))
    assert [path.name for path in open_clip(tmp_path).files] == ["a.png", "b.png", "c.png"]


def test_two_series_with_the_same_numbers_are_refused_unless_both_are_given(tmp_path, refusal):
    fill(tmp_path, ("left_{}.png", FIVE), ("right_{}.png", FIVE))
    assert "left_*.png and " in refusal(tmp_path)
    assert len(open_clip(*tmp_path.iterdir())) == 10


@pytest.mark.parametrize(
    "stems",
    [
        "t_0.0 t_0.05 t_0.1 t_0.15 t_0.2 t_1.0 t_10.5",
        "0.25s 0.5s 0.75s 1s 1.25s",
        "t=-1.5 t=-0.25 t=0 t=0.5",
        "t=-0.70 t=-0.25 t=0.25 t=0.50",
        "gain1.10_t0.125 gain1.10_t0.25 gain1.10_t0.5",
        "12-00-59.5 12-00-59.75 12-01-00.0",
        "take1.8 take1.9 take1.10 take1.11 take2.1",
        "f.9 f.10 f.11",
        "f_-1 f_-2 f_-10",
        "2024.1.9 2024.1.11 2024.2.1",
        "img img_1 img_2 img_3",
        "a_1 a_2 a_3 b_4 b_5",
        "0a3f 1b2c 7e11 c0de fa57 fade",
    ],
)
def test_every_frame_is_kept_and_in_order(tmp_path, stems):
    assert [path.stem for path in open_clip(fill(tmp_path, ("{}.png", stems.split()))).files] == stems.split()
