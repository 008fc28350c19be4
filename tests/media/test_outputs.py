import errno
import os
import stat
from pathlib import Path

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from turbulence.errors import InputError
from turbulence.media import check_outputs, depth_to_write, write_still, write_whole


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    Path("in/1.png").write_bytes(b"frame")
    return [Path("in"), Path("in/1.png")]


def listing():
    return sorted(map(str, Path().rglob("*")))


@pytest.mark.parametrize("channels", [(), (3,)])
@pytest.mark.parametrize(
    ("name", "dtype"),
    [("a.png", "uint8"), ("a.PNG", "uint16"), ("a.bmp", "uint8"), ("a.tif", "uint16"), ("a.tiff", "float32")],
)
def test_lossless_formats_are_exact(noise, name, dtype, channels):
    frame = noise(3, 23, *channels, dtype=dtype)
    write_still(Path(name), frame)
    assert_array_equal(cv2.imread(name, cv2.IMREAD_UNCHANGED), frame[..., ::-1] if channels else frame, strict=True)


def test_jpeg_keeps_colour_detail(noise):
    frame = noise(16, 16, 3)
    write_still(Path("a.jpg"), frame)
    assert_allclose(cv2.imread("a.jpg", cv2.IMREAD_COLOR_RGB), frame, atol=12)


@pytest.mark.parametrize(
    ("name", "dtype", "asked", "depth"),
    [("a.png", "uint16", None, None), ("a.png", "uint8", 16, 16), ("a.bmp", "uint16", None, 8), ("a.tif", "f4", 8, 8)],
)
def test_depth_to_write(name, dtype, asked, depth):
    assert depth_to_write(Path(name), np.dtype(dtype), asked) == depth


def test_depth_is_never_lost_silently(noise):
    with pytest.raises(InputError, match="can't hold 16 bits"):
        depth_to_write(Path("a.jpg"), np.dtype("uint8"), 16)
    with pytest.raises(InputError, match="can't hold uint16"):
        write_still(Path("a.jpg"), noise(4, 4, dtype=np.uint16))


def test_checking_leaves_nothing_behind(inputs):
    check_outputs([Path("a.png"), Path("in/a.json")], inputs, overwrite=False)
    assert listing() == ["in", "in/1.png"]


@pytest.mark.parametrize("name", ["in/1.png", "in/../in/1.png", "soft.png", "hard.png", "linked/1.png"])
def test_input_is_never_written_over(inputs, name):
    Path("soft.png").symlink_to("in/1.png")
    Path("hard.png").hardlink_to("in/1.png")
    Path("linked").symlink_to("in")
    with pytest.raises(InputError, match="is one of the inputs"):
        check_outputs([Path(name)], inputs, overwrite=True)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["in/new.png"], "inside the input folder"),
        (["into.png"], "inside the input folder"),
        (["absent/a.png"], "there is no folder"),
        (["in/1.png/a.png"], "there is no folder"),
        (["in"], "it is a folder"),
        (["pipe"], "a pipe"),
        (["loop.png"], "can't be written"),
        (["a" * 300 + ".png"], "too long"),
        (["a.png", "in/../A.png"], "are the same file"),
    ],
)
def test_unusable_outputs(inputs, names, cause):
    os.mkfifo("pipe")
    Path("loop.png").symlink_to("loop.png")
    Path("into.png").symlink_to("in/new.png")
    with pytest.raises(InputError, match=cause):
        check_outputs([Path(name) for name in names], inputs, overwrite=True)


def test_existing_output_is_replaced_only_on_request(inputs):
    Path("a.png").touch()
    check_outputs([Path("a.png")], inputs, overwrite=True)
    with pytest.raises(InputError, match="--overwrite"):
        check_outputs([Path("a.png")], inputs, overwrite=False)


def test_permissions_are_those_of_any_new_file():
    write_whole(Path("a"), b"new")
    assert stat.filemode(Path("a").stat().st_mode) == stat.filemode(Path("in/1.png").stat().st_mode)


def test_link_is_written_through():
    Path("link").symlink_to("target")
    write_whole(Path("link"), b"new")
    assert Path("target").read_bytes() == b"new"


@pytest.mark.parametrize(
    ("failure", "raised"), [(OSError(errno.ENOSPC, "No space"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_failed_write_keeps_the_old_file_and_leaves_no_other(monkeypatch, failure, raised):
    def fail(_):
        raise failure

    Path("a").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        write_whole(Path("a"), b"new")
    assert Path("a").read_bytes() == b"old"
    assert listing() == ["a", "in", "in/1.png"]
