import dataclasses
import errno
import json
import sys
from pathlib import Path

import av
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal

import turbulence
from turbulence.cli.job import Job
from turbulence.media import open_clip, read_still, write_still
from turbulence.media.outputs import draft_of

STACK = "--preset fast --sharpen 0 --device cpu"


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_picture_and_record_are_those_of_the_python_call(run, frames):
    outcome = run(
        "restore in -o out.png --json out.json --preset fast --frames -5::2 --roi 2,4,40,32 --sharpen 0.5 "
        "--d-over-r0 1.5 --sampling 2.5 --bit-depth 16 --device cpu --seed 3"
    )
    expected = turbulence.restore_image(
        frames[1::2, 4:36, 2:42],
        preset="fast",
        sharpen=0.5,
        d_over_r0=1.5,
        sampling=2.5,
        bit_depth=16,
        device="cpu",
        seed=3,
    )
    assert (outcome.status, outcome.err) == (0, "")
    assert_array_equal(read_still(Path("out.png")), expected.image, strict=True)

    lines = outcome.out.splitlines()
    assert lines[0] == (
        "Restoring 3 frames of 40 x 32 8-bit RGB, the region 2,4,40,32, "
        "to one 16-bit still, out.png, with the fast preset, in about 1 s."
    )
    assert lines[-2].startswith("D/r0 1.50, sampling 2.50 ")
    assert lines[-1] == "Wrote out.png and out.json."

    record = json.loads(Path("out.json").read_text())
    assert record["version"] == turbulence.__version__
    assert record["options"]["roi"] == "2,4,40,32"
    assert record["estimates"] == {
        "d_over_r0": 1.5,
        "sampling": 2.5,
        "tilt_rms": expected.tilt_rms,
        "noise": expected.noise,
    }
    assert record["frames"] == {
        "read": 3,
        "used": [1, 3, 5],
        "fitted": [1, 3, 5],
        "left_out": {},
        "files": ["in/9.png", "in/11.png", "in/13.png"],
    }
    assert record["seconds"].keys() == expected.seconds.keys()
    assert record["settings"] == json.loads(json.dumps(dataclasses.asdict(expected.settings)))


@pytest.mark.parametrize("output", ["out.mkv", "out/"])
def test_video_is_that_of_the_python_call(run, frames, output):
    Path("in/10.png").write_bytes(b"")
    outcome = run(f"restore in -o {output} --json out.json --report out.html --roi 2,4,40,32 {STACK}")
    expected = turbulence.restore_video(open_clip("in"), roi=(2, 4, 40, 32), preset="fast", sharpen=0, device="cpu")
    assert (outcome.status, outcome.err) == (0, "")
    assert_array_equal(list(open_clip(output)), expected.frames, strict=True)
    assert f"to video, {output}, with the fast preset, in about " in outcome.out.splitlines()[0]
    assert "in the place of 1 frame as corrupt: 2." in outcome.out
    record = json.loads(Path("out.json").read_text())
    assert (record["frames"]["left_out"], record["frames"]["cuts"]) == ({"2": "corrupt"}, [])
    assert record["estimates"]["d_over_r0"] == expected.d_over_r0
    assert sorted(path.name for path in Path().iterdir()) == sorted(["in", output.strip("/"), "out.html", "out.json"])


def test_titles_in_latin_1_change_nothing(run, frames):
    with av.open("plain.mkv", "w") as container:
        video = container.add_stream("ffv1", 25, width=48, height=40, pix_fmt="bgr0")
        sound = container.add_stream("pcm_s16le", 8000, layout="mono")
        for tagged in (container, video, sound):
            tagged.metadata["title"] = "Camera"
        ramp = np.arange(320 * len(frames), dtype=np.int16)
        samples = av.AudioFrame.from_ndarray(ramp[None], layout="mono")
        samples.sample_rate, samples.pts = 8000, 0
        container.mux(sound.encode(samples))
        for frame in [*map(av.VideoFrame.from_ndarray, frames), None]:
            container.mux(video.encode(frame))
    plain = Path("plain.mkv").read_bytes()
    assert plain.count(b"Camera") == 3
    Path("latin.mkv").write_bytes(plain.replace(b"Camera", "Caméra".encode("latin-1")))
    for name in ("plain", "latin"):
        outcome = run(f"restore {name}.mkv -o {name}-out.mkv {STACK}")
        assert (outcome.status, outcome.err) == (0, "")
    assert_array_equal(list(open_clip("latin-out.mkv")), list(open_clip("plain-out.mkv")), strict=True)
    with av.open("latin-out.mkv") as container:
        assert b"".join(map(bytes, container.demux(audio=0))) == ramp.tobytes()


def test_grey_video_takes_the_colours_of_its_supervision(run, frames):
    tifffile.imwrite("grey.tif", frames[..., 1])
    assert run("restore grey.tif -o out/ --supervision in --frames 1:5 --preset fast").status == 0
    assert_allclose(np.mean(list(open_clip("out")), (0, 1, 2)), frames.mean((0, 1, 2)), rtol=0.01)


def test_every_lossless_form_gives_the_same_picture(run, frames):
    tifffile.imwrite("stack.tif", frames)
    glob = " ".join(sorted(map(str, Path("in").iterdir())))
    pictures = set()
    for source in ("in", glob, "stack.tif"):
        assert run(f"restore {source} -o out.png --overwrite {STACK}").status == 0
        pictures.add(Path("out.png").read_bytes())
    assert len(pictures) == 1


@pytest.mark.parametrize(
    ("stored", "white", "output", "written", "written_white"),
    [
        ("uint16", 65535, "out.png", "uint16", 65535),
        ("uint16", 65535, "out.bmp", "uint8", 255),
        ("float32", 1, "out.png", "uint16", 65535),
        ("float32", 3000, "out.tif", "float32", 3000),
    ],
)
def test_depth_and_scale_are_kept_where_the_format_can(run, frames, stored, white, output, written, written_white):
    grey = frames[..., 1] / 255
    tifffile.imwrite("stack.tif", (grey * white).astype(stored))
    assert run(f"restore stack.tif -o {output} {STACK}").status == 0
    picture = read_still(Path(output))
    assert (picture.dtype, picture.shape) == (written, (40, 48))
    assert_allclose(picture.mean() / written_white, grey.mean(), rtol=0.01)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent -o out.png", "absent does not exist"),
        ("in/8.png -o out.png", "2 frames"),
        ("in in/8.png -o out.png", "in is a clip of its own"),
        ("in/8.png in/9.png small.png -o out.png", "small.png is 20 x 20"),
        ("truncated.png -o out.png", "truncated.png is truncated"),
        ("in/8.png in/9.png -o in/8.png --overwrite", "in/8.png is one of the inputs"),
        ("in -o out.png --json in/8.png --overwrite", "in/8.png is one of the inputs"),
        ("in -o in/out.png", "inside the input folder"),
        ("in -o small.png", "--overwrite"),
        ("in -o absent/out.png", "absent/out.png can't be written"),
        ("in -o out.png --json absent/out.json", "absent/out.json can't be written"),
        ("in -o out.png --json ./out.png", "are the same file"),
        ("in -o out.MP4 --keep 0.5", "--keep is for a still, but out.MP4 is video"),
        ("in -o out.png --no-lpips", "--no-lpips is for video, but out.png is a still"),
        ("in -o out.png --supervision in", "--supervision is for video"),
        ("in -o out.mkv --supervision small.png", "supervision is 1 frame of 20 x 20, but the input is 6 frames of 48"),
        ("in -o small.png/ --report out.html", "small.png"),
        ("in -o in/ --overwrite", "holds the input's frames"),
        ("in -o out.mp4 --codec abacus", "abacus"),
        ("in -o out.mp4 --tile 5", "tile must be"),
        ("in -o out.mp4 --work small.png", "small.png can't be written"),
        ("in kelvin.tif -o {stem}.png --json all.json", "Put {stem} in it"),
        ("in kelvin.tif -o {stem}.tif", "kelvin.tif is one of the inputs"),
        ("in ./in.mp4 -o out/{stem}.png", "would both be written to out/in.png"),
        ("in kelvin.tif -o out/{stem}.gif", ".gif files are not written"),
        ("in kelvin.tif -o out/{stem}.png --keep 7", "keep must be"),
        ("in kelvin.tif -o out/{stem}.png --device abacus", "abacus"),
        ("in -o out.webp --crf 20", "out.webp: .webp files are not written"),
        ("in -o out.mts --keep 0.5", "out.mts: .mts files are not written"),
        ("in -o out", "has no suffix"),
        ("in -o out.jpg --bit-depth 16", "can't hold 16 bits"),
        ("kelvin.tif -o out.png", "from about 290 to 290"),
        ("in -o out.png --bit-depth 12", "--bit-depth"),
        ("in -o out.png --frames 20", "--frames must be"),
        ("in -o out.png --frames ::0", "--frames must be"),
        ("in -o out.png --frames 6:9", "selects no frame"),
        ("in -o out.png --roi 1,2,3", "--roi must be"),
        ("in -o out.png --roi 30,0,32,32", "outside the 48 x 40 frames"),
        ("in -o out.png --sharpen nan", "sharpen"),
        ("in -o out.png --device abacus", "abacus"),
        ("in -o out.png --preset best", "--preset"),
        ("in -o out.png --sharpn 1", "--sharpn"),
        ("in", "--output"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(run, frames, arguments, cause):
    write_still(Path("small.png"), np.zeros((20, 20, 3), np.uint8))
    Path("truncated.png").write_bytes(Path("in/8.png").read_bytes()[:-99])
    tifffile.imwrite("kelvin.tif", np.full((2, 20, 20), 290, np.float32))
    before = files()
    outcome = run(f"restore {arguments}")
    (line,) = outcome.err.splitlines()
    assert outcome.status == 2
    assert cause in line
    assert files() == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-o out.mkv --preset paper", "no library for LPIPS"),
        ("-o out/{stem}.mkv --lpips", "no library for LPIPS"),
        ("-o out.mkv --supervision in/8.png", "the supervision is 1 frame"),
        ("-o out.png --keep 7", "keep must be"),
        ("-o out.png --frames 0:1", "at least 2 frames"),
        ("-o out.png --roi 0,0,8,8", "too small"),
        ("-o out.mkv --roi 0,0,8,8", "too small"),
    ],
)
def test_a_job_that_is_refused_is_not_announced(run, frames, monkeypatch, arguments, cause):
    monkeypatch.setitem(sys.modules, "lpips", None)
    outcome = run(f"restore in {arguments}")
    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err
    assert list(Path().iterdir()) == [Path("in")]


def test_file_names_stay_text(run, frames):
    assert "Wrote [red]:smile:é.png." in run(f"restore in -o [red]:smile:é.png {STACK}").out
    assert run("restore [/b]\n\x1b[2J\udcff -o out.png").err == "turbulence: [/b]\\n\\x1b[2J\\udcff does not exist.\n"


@pytest.mark.parametrize(
    ("dtype", "gain", "offset", "outputs", "cause"),
    [
        ("uint16", 1, 7000, ["a.jpg", "a.mp4", "a.mov", "a.mkv --bit-depth 8"], "would flatten"),
        ("float32", 1e-9, 0, ["a.png", "a.mkv"], "would flatten"),
        ("float32", 10, 300, ["a.png", "a.mkv"], "keep only 0 to 1"),
    ],
)
def test_no_output_flattens_the_values(run, frames, dtype, gain, offset, outputs, cause):
    """Neither a black first frame nor a hot pixel hides their range."""
    stack = frames[..., 1].astype(dtype) * gain + offset
    stack[0], stack[:, 5, 5] = 0, 65535 if dtype == "uint16" else 1
    np.save("stack.npy", stack)
    for output in outputs:
        outcome = run(f"restore stack.npy -o {output} {STACK}")
        assert (outcome.status, cause in outcome.err) == (2, True)


@pytest.mark.parametrize("output", ["out.png", "out.mkv"])
def test_a_file_that_appears_during_the_run_is_kept(run, frames, monkeypatch, output):
    real = Job._restore
    monkeypatch.setattr(Job, "_restore", lambda *arguments: Path(output).write_bytes(b"mine") and real(*arguments))
    outcome = run(f"restore in -o {output} {STACK}")
    assert (outcome.status, Path(output).read_bytes()) == (2, b"mine")


def test_a_killed_writers_draft_is_removed(run, frames):
    with draft_of("out.png") as draft:
        draft.touch()
        assert run(f"restore in -o out.png {STACK}").status == 0
        assert not draft.exists()


def test_a_full_temporary_folder_is_named(run, frames, monkeypatch):
    def append(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("turbulence.preprocess.spool.Spool.append", append)
    outcome = run(f"restore in -o out.png {STACK}")
    assert (outcome.status, "TMPDIR" in outcome.err) == (2, True)


def test_a_mosaic_needs_its_pattern(run, frames):
    y, x = np.mgrid[:40, :48]
    tinted = (frames * [1, 0.8, 0.5]).astype(np.uint8)
    np.save("raw.npy", np.choose(y % 2 + x % 2, np.moveaxis(tinted, -1, 0)))
    outcome = run(f"restore raw.npy -o out.png {STACK}")
    assert (outcome.status, "Give --bayer RGGB" in outcome.err) == (2, True)
    assert run(f"restore raw.npy -o out.png --bayer RGGB {STACK}").status == 0
    assert_allclose(read_still("out.png").mean((0, 1)), tinted.mean((0, 1, 2)), rtol=0.03)
    assert run(f"restore raw.npy -o grey.png --bayer none {STACK}").status == 0
    assert read_still("grey.png").ndim == 2


def test_axes_and_channel_choose_the_frames(run, frames):
    np.save("a.npy", np.moveaxis(frames, 0, -1))
    assert run(f"restore a.npy -o out.png --axes HWCT --channel 2 {STACK}").status == 0
    expected = turbulence.restore_image(frames[..., 2], preset="fast", sharpen=0, device="cpu")
    assert_array_equal(read_still("out.png"), expected.image)


@pytest.mark.parametrize(("output", "lowest"), [("out.png", 200), ("out.mkv", -300)])
def test_signed_counts_are_written_as_16_bits(run, frames, output, lowest):
    counts = 10 * (frames[..., 1] - frames[..., 1].min()).astype(np.int16)
    fits.writeto("a.fits", counts + lowest)
    outcome = run(f"restore a.fits -o {output} {STACK}")
    assert (outcome.status, "Added 300 to the signed values" in outcome.out) == (0, lowest < 0)
    picture = open_clip(output).first()
    assert (picture.dtype, picture.mean()) == (np.uint16, pytest.approx(counts.mean() + max(lowest, 0), rel=0.01))


@pytest.mark.parametrize(("output", "lit"), [("out.png", slice(None)), ("out.mkv", 2)])
def test_sparse_highlights_are_not_clipped(run, frames, output, lit):
    floats = frames[..., 1] / np.float32(255)
    floats[lit, 20, 20] = 8
    np.save("a.npy", floats)
    outcome = run(f"restore a.npy -o {output} {STACK}")
    assert (outcome.status, "to 8, and 8 or 16 bits keep only 0 to 1. Write a .tif" in outcome.err) == (2, True)


def test_what_reading_skipped_or_mended_is_said_and_recorded(run, frames):
    floats = frames[..., 1] / np.float32(255)
    floats[:, 5, 5] = np.nan
    for number, frame in enumerate(floats, 8):
        tifffile.imwrite(f"in/{number}.tif", frame)
    outcome = run(f"restore in -o out.tif --json out.json {STACK}")
    skipped, filled = json.loads(Path("out.json").read_text())["remarks"][:2]
    assert skipped.startswith("Skipped as previews, copies or strays: in/10.png")
    assert f"{skipped}\n{filled}" in outcome.out
    assert "dead pixels" in filled
    assert np.isfinite(tifffile.imread("out.tif")).all()
