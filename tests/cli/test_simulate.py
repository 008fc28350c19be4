from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from turbulence import Camera, media, simulate

LENS = "--aperture 0.1 --focal-length 1 --pixel-pitch 2.5e-6 --range 1000 --cn2 1e-14"


def read(path):
    return np.stack(list(media.open_clip(path)))


def test_a_still_gives_the_frames_and_the_truth_that_python_does(run, frames):
    outcome = run("simulate in/8.png -o out/ --d-over-r0 3 --sampling 1.5 --count 3 --seed 4 --gather --truth t.npz")
    assert "3 frames of 48 x 40 8-bit RGB at D/r0 3, sampling 1.5, footprint 50" in outcome.out
    expected = simulate(frames[0], d_over_r0=3, sampling=1.5, count=3, seed=4, scatter=False, truth=True)
    assert (read("out") == expected.frames).all()
    with np.load("t.npz") as truth:
        for name in "tilt", "zernike", "modes", "spacing":
            np.testing.assert_array_equal(truth[name], getattr(expected, name))


def test_video_gets_a_frame_for_each_of_its_own(run, frames):
    outcome = run(f"simulate in -o out.mkv --frames 1:5 {LENS} --wind-speed -1,0.5 --rate 50 --noise 0.01")
    assert "wind -0.2,0.1 apertures a frame" in outcome.out
    lens = {"aperture": 0.1, "focal_length": 1, "pixel_pitch": 2.5e-6, "range": 1000, "cn2": 1e-14}
    assert (read("out.mkv") == simulate(frames[1:5], wind=(-0.2, 0.1), noise=0.01, **lens)).all()
    assert media.open_clip("out.mkv").playback(slice(None)).rate == 50


def test_a_map_keeps_its_black_part_still(run, frames):
    media.write_still(Path("map.png"), np.repeat(np.uint8([0, 255]), 24)[None, :, None].repeat(40, 0).repeat(3, 2))
    assert run("simulate in/8.png -o out.png --d-over-r0 4 --map map.png --no-blur --bit-depth 16").status == 0
    changed = read("out.png")[0] != 257 * frames[0].astype(np.uint16)
    assert not changed[:, :24].any()
    assert changed[:, 24:].mean() > 0.9


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("in -o out/", "--d-over-r0, such as 2"),
        ("in -o out/ --d-over-r0 9", "D/r0 must be from 0 to 8"),
        ("in -o out/ --d-over-r0 2 --count 3", "count is for a still"),
        ("in -o out.png --d-over-r0 2", "holds one picture, not 6"),
        ("in/8.png -o out.png --d-over-r0 2 --crf 3", "--crf is for video files"),
        ("in -o in/ --d-over-r0 2 --overwrite", "never written over"),
        ("in -o out/ --d-over-r0 2 --wind 3", "--wind must be X,Y"),
        ("in -o out/ --d-over-r0 2 --truth t.txt", "must end in .npz"),
        ("in -o out/ --d-over-r0 2 --map in/8.png", "--map must be grey"),
        ("in -o out/ --d-over-r0 2 --map in", "--map must be one picture"),
        ("in -o out/ --d-over-r0 2 --map none.png", "none.png"),
        (f"in -o out/ {LENS} --sampling 2", "sampling and aperture contradict"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(run, frames, line, message):
    outcome = run(f"simulate {line}")
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert message in outcome.err
    assert [path.name for path in Path().iterdir()] == ["in"]


def test_a_bad_frame_midway_leaves_no_output(run, frames):
    Path("in/13.png").write_bytes(Path("in/13.png").read_bytes()[:200])
    assert run("simulate in -o out.mp4 --d-over-r0 2 --truth t.npz").status == 2
    assert [path.name for path in Path().iterdir()] == ["in"]


@pytest.mark.parametrize("values", [[200], [0, 0.5, 200]], ids=["still", "after a dark start"])
def test_floats_that_integers_would_clip_are_refused(run, values):
    np.save("counts.npy", np.float32(values)[:, None, None] * np.ones((16, 16), np.float32))
    outcome = run("simulate counts.npy -o out/ --d-over-r0 2 --bit-depth 8")
    assert (outcome.status, "keep only 0 to 1" in outcome.err) == (2, True)
    assert not Path("out").exists()


def test_a_full_disk_is_named(run, frames, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("shutil.copyfileobj", full)
    outcome = run("simulate in -o out/ --d-over-r0 2 --truth t.npz")
    assert (outcome.status, outcome.err) == (2, "turbulence: t.npz can't be written: No space left on device.\n")
    assert not Path("t.npz").exists()


@pytest.mark.parametrize("output", ["out.jpg", "out/ --bit-depth 8"])
def test_no_output_flattens_thermal_counts(run, frames, output):
    np.save("counts.npy", frames[0, ..., 1].astype(np.uint16) + 7000)
    outcome = run(f"simulate counts.npy -o {output} --d-over-r0 2")
    assert (outcome.status, "would flatten" in outcome.err) == (2, True)


def test_a_camera_and_an_exposure_give_what_python_does(run, frames):
    steps = "--lens 0.6 --shot-noise 0.01 --mosaic GRBG --gamma 2.2 --denoise 0.01 --sharpen 1 --sharpen-radius 2"
    air = "--d-over-r0 2 --wind 0.2,0 --exposure-time 0.01 --rate 50 --frames 0:4"
    outcome = run(f"simulate in -o out.mkv {air} {steps} --resize 1.5 --compress h264 --quality 30")
    assert "4 frames of 72 x 60" in outcome.out
    sensor = Camera(lens=0.6, shot_noise=0.01, bayer="GRBG", gamma=2.2, denoise=0.01, sharpen=1, sharpen_radius=2)
    camera = replace(sensor, resize=1.5, codec="h264", quality=30)
    assert (read("out.mkv") == simulate(frames[:4], d_over_r0=2, wind=(0.2, 0), exposure=0.5, camera=camera)).all()
