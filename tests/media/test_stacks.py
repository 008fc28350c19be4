"""SER, NumPy and FITS, and what all lossless forms have in common."""

import io
import subprocess
import sys
from fractions import Fraction

import cv2
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal

from turbulence.errors import InputError
from turbulence.media import open_clip, open_writer

YEAR_2020 = 637_134_336_000_000_000  # in SER's timestamps


def save_every_form(folder, frames, save_ser):
    colour = frames.ndim == 4
    planes = np.moveaxis(frames, -1, 1) if colour else frames
    photometric = "rgb" if colour else "minisblack"
    np.save(folder / "a.npy", frames)
    np.save(folder / "planes.npy", planes.astype(frames.dtype.newbyteorder(">")))
    np.save(folder / "fortran.npy", np.asfortranarray(frames))
    np.savez_compressed(folder / "a.npz", frames=frames, times=np.arange(len(frames)))
    tifffile.imwrite(folder / "a.TIF", frames, photometric=photometric, byteorder=">")
    tifffile.imwrite(folder / "zlib.tif", frames, photometric=photometric, compression="zlib")
    tifffile.imwrite(folder / "imagej.tif", frames, photometric=photometric, truncate=True, imagej=not colour)
    fits.writeto(folder / "cube.fits", planes)
    fits.writeto(folder / "flipped.FIT", planes[..., ::-1, :], fits.Header({"ROWORDER": "BOTTOM-UP"}))
    units = [fits.PrimaryHDU(), *map(fits.ImageHDU, planes), fits.ImageHDU(planes[0], name="ERR")]
    fits.HDUList(units).writeto(folder / "extensions.fits")
    for name in ("fits", "npy", "png"):
        (folder / name).mkdir()
    for index, frame in enumerate(frames, 8):
        fits.writeto(folder / f"fits/{index}.fts", planes[index - 8])
        np.save(folder / f"npy/{index}.npy", frame)
        if frames.dtype.kind == "u":
            cv2.imwrite(folder / f"png/{index}.png", frame[..., ::-1] if colour else frame)
    if frames.dtype.kind == "f":
        (folder / "png").rmdir()
        return
    np.save(folder / "png/dark.npy", frames[0])
    fits.CompImageHDU(planes).writeto(folder / "tiles.fits.fz")
    save_ser(folder / "a.SER", frames)
    if colour:
        save_ser(folder / "bgr.ser", frames[..., ::-1], colour=101)
    for name in ("a.mkv", "a.avi"):
        with open_writer(folder / name, frames[0]) as writer:
            for frame in frames:
                writer.write(frame)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("channels", [(), (3,)])
def test_every_lossless_form_gives_the_same_frames(tmp_path, noise, save_ser, capfd, dtype, channels):
    frames = noise(5, 19, 33, *channels, dtype=dtype)
    save_every_form(tmp_path, frames, save_ser)
    assert len(list(tmp_path.iterdir())) >= 12
    for path in tmp_path.iterdir():
        clip = open_clip(path)
        assert_array_equal(list(clip), frames, path.name, strict=True)
        assert_array_equal(list(clip.select(slice(1, None, 2), (3, 5, 20, 11))), frames[1::2, 5:16, 3:23], path.name)
        flags = clip.first().flags
        assert flags.c_contiguous
        assert flags.writeable
        with pytest.raises(InputError, match="reaches outside the 33 x 19 frames"):
            clip.first(roi=(20, 0, 16, 16))
    assert capfd.readouterr() == ("", "")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_long_stacks_are_read_in_bounded_memory(tmp_path, save_ser):
    frames = np.ones((400, 256, 512), np.uint8)
    np.save(tmp_path / "a.npy", frames)
    tifffile.imwrite(tmp_path / "a.tif", frames)
    save_ser(tmp_path / "a.ser", frames)
    code = """
import pathlib, re
from turbulence.media import open_clip
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
before = peak()
assert sum(frame.max().item() for path in pathlib.Path().iterdir() for frame in open_clip(path)) == 1200
print(peak() - before)
"""
    kilobytes = int(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path))
    assert kilobytes * 1024 < frames.nbytes / 4


@pytest.mark.parametrize("claimed", [0, 3, 39, 40, 41, 2**31 - 1, -1])
@pytest.mark.parametrize("trailer", [None, "dates", "zeros"])
def test_ser_with_any_frame_count_in_its_header(tmp_path, noise, save_ser, claimed, trailer):
    frames = noise(40, 16, 17)  # the trailer is longer than a frame
    stamps = {None: None, "dates": YEAR_2020 + np.arange(40), "zeros": np.zeros(40)}[trailer]
    assert_array_equal(list(open_clip(save_ser(tmp_path / "a.ser", frames, count=claimed, stamps=stamps))), frames)


def test_ser_capture_that_was_cut_off(tmp_path, noise, save_ser):
    frames = noise(6, 16, 16)
    path = save_ser(tmp_path / "a.ser", frames)
    path.write_bytes(path.read_bytes()[:-100])
    assert_array_equal(list(open_clip(path)), frames[:5])


@pytest.mark.parametrize("flag", [0, 1])
@pytest.mark.parametrize("stored", ["<u2", ">u2"])
@pytest.mark.parametrize("divisor", [1, 16, 60])
def test_ser_byte_order_comes_from_the_picture(tmp_path, scene, save_ser, flag, stored, divisor):
    frames = scene(3, dtype=np.uint16)[..., 0] // divisor + 7000
    assert_array_equal(list(open_clip(save_ser(tmp_path / "a.ser", frames.astype(stored), order=flag))), frames)


@pytest.mark.parametrize(("flag", "stored"), [(0, "<u2"), (1, ">u2")])
def test_ser_byte_order_follows_the_flag_where_both_give_a_picture(tmp_path, scene, save_ser, flag, stored):
    frames = scene(3)[..., 0].astype(np.uint16) << 8
    assert_array_equal(list(open_clip(save_ser(tmp_path / "a.ser", frames.astype(stored), order=flag))), frames)


@pytest.mark.parametrize("shift", [0, 4])
@pytest.mark.parametrize("dimming", [1, 40])
def test_twelve_bit_ser_goes_to_full_scale(tmp_path, scene, save_ser, shift, dimming):
    frames = scene(3, dtype=np.uint16)[..., 0] // dimming
    assert_allclose(list(open_clip(save_ser(tmp_path / "a.ser", frames >> 4 << shift, bits=12))), frames, atol=16)


@pytest.mark.parametrize(("colour", "pattern"), list(enumerate(["RGGB", "GRBG", "GBRG", "BGGR"], 8)))
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_bayer(tmp_path, scene, save_ser, colour, pattern, dtype):
    frames = scene(2, 33, 47, dtype)
    mosaic = np.empty(frames.shape[:3], dtype)
    for (y, x), name in zip(np.ndindex(2, 2), pattern, strict=True):
        mosaic[:, y::2, x::2] = frames[:, y::2, x::2, "RGB".index(name)]
    clip = open_clip(save_ser(tmp_path / "a.ser", mosaic, colour))
    read = np.stack(list(clip))
    assert_allclose(read[:, 2:-2, 2:-2], frames[:, 2:-2, 2:-2], atol=np.iinfo(dtype).max / 120)
    assert_array_equal(clip.first(roi=(5, 7, 20, 11)), read[0, 7:18, 5:25])
    fits.writeto(tmp_path / "a.fits", mosaic[:, :, 1:], fits.Header({"BAYERPAT": pattern, "XBAYROFF": 1}))
    assert_array_equal(open_clip(tmp_path / "a.fits").first()[:, 2:], read[0, :, 3:])


def test_ser_timestamps(tmp_path, noise, save_ser):
    stamps = YEAR_2020 + np.array([0, 10, 20, 50, 60]) * 10_000
    playback = open_clip(save_ser(tmp_path / "a.ser", noise(5, 8, 8), stamps=stamps)).playback(slice(1, None))
    assert [playback.time(index) * 1000 for index in range(5)] == [0, 10, 40, 50, 60]
    stalled = open_clip(save_ser(tmp_path / "a.ser", noise(5, 8, 8), stamps=[YEAR_2020] * 5))
    assert stalled.playback(slice(None)).time(1) == Fraction(1, 25)


@pytest.mark.parametrize("flag", [0, 1])
@pytest.mark.parametrize("stored", ["<u2", ">u2"])
@pytest.mark.parametrize(
    ("peak", "sky", "sigma", "hot", "step"), [(8000, 2500, 600, 0, 1), (300, 20, 3, 99, 1), (9000, 2500, 600, 9, 64)]
)
def test_ser_byte_order_of_a_small_planet(tmp_path, save_ser, flag, stored, peak, sky, sigma, hot, step):
    rng, (y, x) = np.random.default_rng(0), np.mgrid[-60:60, -80:80]
    frames = rng.normal(sky + peak * (np.hypot(x, y) < 4), sigma, (3, 120, 160)).clip(0).astype(np.uint16)
    frames[:, rng.integers(120, size=hot), rng.integers(160, size=hot)] = 4095
    frames -= frames % step
    assert_array_equal(list(open_clip(save_ser(tmp_path / "a.ser", frames.astype(stored), order=flag))), frames)


@pytest.mark.parametrize("bright", [[39], [20, 21], range(30, 40)])
def test_ser_that_understates_its_depth(tmp_path, scene, save_ser, bright):
    frames = scene(40, 16, 16, np.uint16)[..., 0] // 16
    frames[bright] *= 9
    assert_array_equal(list(open_clip(save_ser(tmp_path / "a.ser", frames, bits=12))), frames)


def test_one_ruined_ser_frame_does_not_darken_the_others(tmp_path, scene, noise, save_ser):
    frames = scene(9, 16, 16, np.uint16)[..., 0]
    stored = frames >> 4
    stored[4] = noise(16, 16, dtype=np.uint16)
    assert_allclose(open_clip(save_ser(tmp_path / "a.ser", stored, bits=12)).first(), frames[0], atol=16)


@pytest.mark.parametrize(
    "ticks",
    [
        np.r_[0:10, 9, 11:20],
        np.r_[0:19, 18],
        np.arange(20) // 2 * 2,
        np.r_[0:10, -360_000:-359_990],
        np.r_[0:10, -YEAR_2020 // 10**5, 11:20],
    ],
    ids=["repeated", "last repeated", "coarse clock", "clock set back", "missing"],
)
def test_ser_rate_survives_faulty_timestamps(tmp_path, noise, save_ser, ticks):
    path = save_ser(tmp_path / "a.ser", noise(20, 8, 8), stamps=YEAR_2020 + ticks * 10**5)
    playback = open_clip(path).playback(slice(None))
    assert (playback.rate, [playback.time(index) * 100 for index in range(20)]) == (100, list(range(20)))


def test_fits_values_are_scaled_as_the_header_says(tmp_path, noise):
    stored = noise(4, 6, 7, dtype=np.int16)
    unit = fits.PrimaryHDU(stored.copy())
    unit.header.update(BSCALE=0.25, BZERO=300)
    unit.writeto(tmp_path / "a.fits")
    assert_array_equal(list(open_clip(tmp_path / "a.fits")), stored.astype(np.float32) / 4 + 300, strict=True)


def test_fits_without_astropy(tmp_path, refusal, monkeypatch):
    (tmp_path / "a.fits").touch()
    monkeypatch.setitem(sys.modules, "astropy.io", None)
    assert "pip install astropy" in refusal(tmp_path / "a.fits")


def test_frame_with_nan_is_damaged(tmp_path, noise, refusal):
    frames = noise(5, 8, 8, dtype=np.float32)
    frames[2, 0, 0] = np.nan
    np.save(path := tmp_path / "a.npy", frames)
    assert refusal(path) == f"Frame 2 of {path} has pixels that are NaN or infinite."
    assert [frame is None for frame in open_clip(path).salvage(slice(None))] == [False, False, True, False, False]


@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.fits", fits.writeto)])
def test_stack_cut_short_is_refused_but_its_start_can_be_used(tmp_path, noise, refusal, name, save):
    frames = noise(6, 60, 48)
    save(path := tmp_path / name, frames)
    path.write_bytes(path.read_bytes()[:-4000])
    assert "give --frames 0:4" in refusal(path)
    assert_array_equal(list(open_clip(path).select(slice(4))), frames[:4])


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([{}]), "not pixels"),
        (np.zeros((2, 8, 8), complex), "not pixels"),
        (np.zeros(9), "of shape (9,)"),
        (np.zeros((0, 8, 8)), "of shape (0, 8, 8)"),
        (np.zeros((2, 5, 6, 8, 8)), "of shape (2, 5, 6, 8, 8)"),
    ],
)
def test_arrays_that_are_no_frames(tmp_path, refusal, array, cause):
    np.save(tmp_path / "a.npy", array)
    assert cause in refusal(tmp_path / "a.npy")


def test_archive_with_two_stacks_is_ambiguous(tmp_path, noise, refusal):
    np.savez(tmp_path / "a.npz", clean=noise(2, 8, 8), turbulent=noise(2, 8, 8))
    assert "holds 2 arrays" in refusal(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("shape", "cause"),
    [((2, 40_000, 8), "the limit is"), ((2, 20_000, 20_000), "the limit is"), ((10**7, 8, 8), "limit")],
)
def test_headers_past_the_limits(tmp_path, refusal, save_ser, shape, cause):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<u2", "fortran_order": False, "shape": shape})
    (tmp_path / "a.npy").write_bytes(header.getvalue())
    cards = {"SIMPLE": True, "BITPIX": 16, "NAXIS": 3} | {f"NAXIS{n}": size for n, size in enumerate(shape[::-1], 1)}
    (tmp_path / "a.fits").write_text(fits.Header(cards).tostring())
    if shape[0] == 2:
        save_ser(tmp_path / "a.ser", np.zeros((0, *shape[1:]), np.uint8), count=2)
    for path in tmp_path.iterdir():
        assert cause in refusal(path)


@pytest.mark.parametrize(("dtype", "colour"), [(np.uint8, 9), (np.uint16, 0)])
def test_mutated_ser(tmp_path, noise, save_ser, mutations, dtype, colour):
    stamps = YEAR_2020 + 10**5 * np.arange(3)
    mutations(save_ser(tmp_path / "a.ser", noise(3, 6, 8, dtype=dtype), colour, stamps=stamps), 42, 200)


@pytest.mark.parametrize(
    ("name", "save", "header_length"),
    [("a.npy", np.save, 80), ("a.npz", np.savez, 600), ("a.fits", fits.writeto, 720), ("a.tif", tifffile.imwrite, 260)],
)
def test_mutated_stacks(tmp_path, noise, mutations, name, save, header_length):
    save(tmp_path / name, noise(2, 6, 8, dtype=np.uint16))
    mutations(tmp_path / name, header_length, 150)
