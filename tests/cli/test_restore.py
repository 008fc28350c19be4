import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import turbulence
from turbulence.media import read_still, write_still

STACK = "--preset fast --sharpen 0 --device cpu"


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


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
        "Restoring the region 2,4,40,32 of 3 frames of 48 x 40 8-bit RGB "
        "to one 16-bit still, out.png, with the fast preset."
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
    assert record["frames"] == {"read": 3, "used": [1, 3, 5], "files": ["in/9.png", "in/11.png", "in/13.png"]}
    assert record["seconds"].keys() == expected.seconds.keys()
    assert record["settings"] == json.loads(json.dumps(dataclasses.asdict(expected.settings)))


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
        ("in -o out.MP4", "only stills"),
        ("in -o out.png/", "only stills"),
        ("in -o out.gif", "must end in .png"),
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


def test_file_names_stay_text(run, frames):
    assert "Wrote [red]:smile:é.png." in run(f"restore in -o [red]:smile:é.png {STACK}").out
    assert run("restore [/b]\n\x1b[2J\udcff -o out.png").err == "turbulence: [/b]\\n\\x1b[2J\\udcff does not exist.\n"
