import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal

from turbulence.media import open_clip, split_inputs


@pytest.fixture
def frames(noise):
    return noise(6, 16, 18, dtype=np.uint16)


def save(path, primary, *extensions):
    fits.HDUList([fits.PrimaryHDU(primary), *(fits.ImageHDU(data, name=name) for name, data in extensions)]).writeto(
        path
    )
    return path


@pytest.mark.parametrize("name", ["IVAR", "SCI", None])
def test_the_primary_cube_wins(tmp_path, frames, name):
    assert_array_equal(list(open_clip(save(tmp_path / "a.fits", frames, (name, ~frames), (name, frames[0])))), frames)


def test_extensions_that_are_no_frames(tmp_path, frames):
    thumbnail, weights = frames[0, :4, :4], ~frames[0]
    files = [
        save(tmp_path / "a.fits", thumbnail, ("CUBE", frames), ("FLAT", weights)),
        save(tmp_path / "b.fits", None, *[pair for each in frames for pair in [("BPM", weights), ("SCI", each)]]),
        save(tmp_path / "c.fits", None, *[pair for each in frames for pair in [(None, each), (None, thumbnail)]]),
        save(tmp_path / "e.fits", None, ("SCI", frames[:4]), ("SCI", frames[4:]), ("SCI", weights)),
        save(tmp_path / "d.fits", frames[0], *[(f"EXP{n}", frames[n]) for n in range(1, 6)], ("SIGMA", weights)),
    ]
    for path in files:
        assert_array_equal(list(open_clip(path)), frames, path.name)


def test_a_folders_frames_are_their_primary_images(tmp_path, frames):
    for index, frame in enumerate(frames):
        save(tmp_path / f"{index}.fit", frame, ("Thumbnail", frame[:4, :4]), ("NOISE", ~frame))
    assert_array_equal(list(open_clip(tmp_path)), frames)
    assert [len(each.paths) for each in split_inputs(tmp_path.iterdir())] == [6]


def test_extensions_that_nothing_tells_apart_are_chosen(tmp_path, frames, refusal):
    path = save(tmp_path / "a.fits", None, ("LEFT", frames), ("RIGHT", ~frames))
    assert refusal(path).endswith("Give --channel 0 for LEFT, --channel 1 for RIGHT.")
    assert_array_equal(list(open_clip(path, channel=1)), ~frames)
    path = save(tmp_path / "b.fits", None, *zip("ABCDEF", frames, strict=True))
    assert "--axes THW if each image is a frame" in refusal(path)
    assert_array_equal(list(open_clip(path, axes="THW")), frames)


def test_three_planes_are_frames_or_colours(tmp_path, frames, refusal):
    planes, rgb = frames[:3], [np.moveaxis(frames[:3], 0, -1)]
    path = save(tmp_path / "a.fits", planes)
    assert "Give --axes THW for frames, or --axes CHW for RGB" in refusal(path)
    assert_array_equal(list(open_clip(path, axes="THW")), planes)
    assert_array_equal(list(open_clip(path, axes="CHW")), rgb)
    for kind, expected in (("TIME", planes), ("RGB", rgb)):
        fits.setval(path, "CTYPE3", value=kind)
        assert_array_equal(list(open_clip(path)), expected)


def test_gzip(tmp_path, frames, refusal):
    path = save(tmp_path / "a.fits.gz", frames)
    assert_array_equal(list(open_clip(path)), frames, strict=True)
    assert [each.stem for each in split_inputs([path])] == ["a"]
    path.write_bytes(path.read_bytes()[:-1500])
    assert "truncated" in refusal(path)
    path.unlink()
    for index, frame in enumerate(frames):
        save(tmp_path / f"{index}.fit.gz", frame)
    assert_array_equal(list(open_clip(tmp_path)), frames)


@pytest.mark.parametrize(("dtype", "hole"), [("int16", -32768), ("uint16", 0), ("float32", np.nan)])
@pytest.mark.parametrize("bayer", [None, "RGGB"])
def test_pixels_with_no_value_are_filled_in(tmp_path, dtype, hole, bayer):
    _, y, x = np.mgrid[:6, :16, :18]
    whole = (1000 + 10 * x + 20 * y + 500 * (bool(bayer) & (x % 2 == 0))).astype(dtype)
    holed = whole.copy()
    holed[:, 5, 5] = holed[:, 10, 8] = holed[2, :8] = hole
    for name, data in (("whole.fits", whole), ("holed.fits", holed)):
        unit = fits.PrimaryHDU(data)
        unit.header.update({} if dtype == "float32" else {"BLANK": -32768})
        unit.writeto(tmp_path / name)
    clip = open_clip(tmp_path / "holed.fits", bayer=bayer)
    assert [frame is None for frame in clip.salvage(slice(None))] == [index == 2 for index in range(6)]
    assert_allclose(clip.first(), open_clip(tmp_path / "whole.fits", bayer=bayer).first(), strict=True)
    assert clip.remarks == ["Filled in the dead pixels, which hold no value."]


def test_x_trans_is_not_taken_for_grey(tmp_path, frames, refusal):
    fits.writeto(path := tmp_path / "a.fits", frames, fits.Header({"BAYERPAT": "GGRGGBGGBGGRBRGRBGGGBGGRGGRGGBRBGBRG"}))
    assert "--bayer none" in refusal(path)
    assert_array_equal(list(open_clip(path, bayer="none")), frames)


def test_four_planes_are_no_colours_with_alpha(tmp_path, frames, refusal):
    for index in range(2):
        save(tmp_path / f"{index}.fit", frames[:4])
    assert "has 4 frames" in refusal(tmp_path)
