import os

import numpy as np
import pytest
import tifffile
from PIL import Image

from turbulence.errors import InputError
from turbulence.media import open_clip, split_inputs


def save(path, level=0, shape=(6, 8), dtype=np.uint8):
    Image.fromarray(np.full(shape, level, dtype)).save(path)
    return path


def levels(frames):
    return [int(frame[0, 0]) for frame in frames]


@pytest.fixture
def five(tmp_path):
    for level in range(5):
        save(tmp_path / f"{level}.png", level)
    return tmp_path


def test_folder_is_read_in_natural_order_without_its_litter(tmp_path):
    names = ["été 1.png", "Été 2.PNG", "été 9.Bmp", "été 010.TIFF", "été 100.jpeg"]
    for level, name in enumerate(names):
        save(tmp_path / name, 10 * level)
    for name in ("Thumbs.db", "._été 1.png", ".DS_Store", "notes.txt", "clip.mp4"):
        (tmp_path / name).write_bytes(b"\0\5\26\7")
    (tmp_path / "old.png").mkdir()
    clip = open_clip(tmp_path)
    assert levels(clip) == [0, 10, 20, 30, 40]
    assert clip.file_names([4, 0]) == [str(tmp_path / names[4]), str(tmp_path / names[0])]


def test_files_from_a_shell_glob_are_put_in_natural_order(tmp_path):
    files = [save(tmp_path / f"{level}.png", level) for level in (1, 10, 2)]
    (tmp_path / "Thumbs.db").touch()
    assert levels(open_clip(*files, tmp_path / "Thumbs.db")) == [1, 2, 10]


@pytest.mark.parametrize("frames", [slice(None), slice(1, 3), slice(-2, None), slice(1, 99, 2)])
def test_selection_follows_python_slices(five, frames):
    assert levels(open_clip(five).select(frames)) == list(range(5))[frames]


def test_only_selected_frames_are_decoded(five):
    (five / "0.png").write_bytes(b"ruined")
    (five / "4.png").write_bytes(b"ruined")
    assert levels(open_clip(five).select(slice(1, 4))) == [1, 2, 3]


def test_clip_can_be_read_twice(five):
    clip = open_clip(five)
    assert levels(clip) == levels(clip) == [0, 1, 2, 3, 4]


def test_empty_or_backward_selection(five, refusal):
    assert "has frames 0:5" in refusal(five, frames=slice(5, 9))
    assert "backwards" in refusal(five, frames=slice(None, None, -1))


@pytest.mark.parametrize(
    ("odd", "found"),
    [({"shape": (7, 9)}, "9 x 7 8-bit grey"), ({"dtype": np.uint16}, "16-bit grey"), ({"shape": (6, 8, 3)}, "RGB")],
)
def test_frames_must_be_alike(five, refusal, odd, found):
    path = save(five / "3.png", **odd)
    line = refusal(five)
    assert line.startswith(f"{path} is ")
    assert f"{found}, but the frames before it are 8 x 6 8-bit grey" in line


def test_paths_that_hold_no_footage(tmp_path, refusal):
    assert refusal(tmp_path / "absent") == f"{tmp_path / 'absent'} does not exist."
    assert refusal(tmp_path).startswith(f"{tmp_path} holds no PNG")
    os.mkfifo(tmp_path / "pipe")
    assert "is a pipe" in refusal(tmp_path / "pipe")
    (tmp_path / "1.png").symlink_to("gone.png")
    assert "1.png does not exist" in refusal(tmp_path)


def test_pictures_of_a_format_that_is_not_read_are_named(tmp_path, refusal):
    files = [tmp_path / f"{level}.heic" for level in range(3)]
    for path in files:
        path.touch()
    save(tmp_path / "preview.png")
    for source in ([tmp_path], files, files[:1]):
        assert refusal(*source) == f"{files[0]}: .heic pictures are not read. Convert them to PNG or TIFF."


def test_raw_files_beside_their_jpegs_are_passed_over(five):
    for level in range(6):
        (five / f"{level}.NEF").touch()
    assert levels(open_clip(five)) == [0, 1, 2, 3, 4]


def test_several_clips_are_not_joined(five, refusal):
    (five / "a.MP4").touch()
    assert "a.MP4 is a clip of its own" in refusal(five / "0.png", five / "a.MP4")
    assert "is a clip of its own" in refusal(five, five)


def test_too_many_frames(five, refusal, monkeypatch):
    monkeypatch.setattr("turbulence.media.formats.MAX_FRAMES", 4)
    assert "more than 4 frames" in refusal(five)


def test_damaged_files_can_be_passed_over(five, refusal):
    (five / "0.png").write_bytes(b"")
    (five / "3.png").write_bytes((five / "3.png").read_bytes()[:50])
    clip = open_clip(five)
    assert [frame is None for frame in clip.salvage(slice(None))] == [True, False, False, True, False]
    assert levels([clip.first()]) == [1]
    assert "0.png is empty" in refusal(five)
    with pytest.raises(InputError, match=r"3\.png is truncated"):
        clip.first(slice(3, 4))


def test_data_set_is_split_into_clips(five, monkeypatch):
    monkeypatch.chdir(five)
    (five / "take.2").mkdir()
    for name in ("b.MP4", "._b.MP4", "c.ser", "broken.fits", "notes.txt", "Thumbs.db"):
        (five / name).touch()
    tifffile.imwrite("stack.tif", np.zeros((2, 8, 8), np.uint8))
    save(five / "5.tif")
    names = "b.MP4 ._b.MP4 1.png take.2/ stack.tif 5.tif notes.txt c.ser Thumbs.db b.MP4 broken.fits gone.mov ."
    assert [(each.stem, *map(str, each.paths)) for each in split_inputs(names.split())] == [
        ("b", "b.MP4"),
        (five.name, "1.png", "5.tif"),
        ("take.2", "take.2"),
        ("stack", "stack.tif"),
        ("c", "c.ser"),
        ("broken", "broken.fits"),
        ("gone", "gone.mov"),
        (five.name, "."),
    ]


@pytest.mark.parametrize(
    ("name", "called"), [("a.mat", "MATLAB files (.mat)"), ("a.H5", "HDF files (.h5)"), ("a.czi", ".czi files")]
)
def test_other_formats_are_refused_by_name(tmp_path, refusal, name, called):
    (tmp_path / name).write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(600))
    assert refusal(tmp_path / name).startswith(f"{tmp_path / name}: {called} are not read. Save the frames as")


def test_loose_pictures_hide_no_clip(five, film, scene, monkeypatch):
    monkeypatch.chdir(five)
    film(five / "a.flv", scene(2)).rename("a.recording")
    Image.new("L", (8, 8)).save("b.png", save_all=True, append_images=[Image.new("L", (8, 8), 9)])
    for name in ("c.flv", "d.gif", "e.mat", "f.heic", "1.nef", "notes.txt"):
        (five / name).write_text("x")
    names = "0.png 1.png 1.nef a.recording b.png c.flv d.gif e.mat f.heic notes.txt"
    assert [each.stem for each in split_inputs(names.split())] == [five.name, *"abcdef"]
