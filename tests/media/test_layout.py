import numpy as np
import pytest
import tifffile
from astropy.io import fits
from numpy.testing import assert_array_equal

from turbulence.errors import InputError
from turbulence.media import open_clip

SAVERS = {
    "a.npy": np.save,
    "fortran.npz": lambda path, array: np.savez(path, np.asfortranarray(array)),
    "a.npz": np.savez,
    "a.fits": fits.writeto,
    "a.fz": lambda path, array: fits.CompImageHDU(array).writeto(path),
    "a.tif": lambda path, array: tifffile.imwrite(path, array, photometric="minisblack"),
}


@pytest.fixture(params=SAVERS)
def save(request, tmp_path):
    def write(array):
        SAVERS[request.param](tmp_path / request.param, np.ascontiguousarray(array))
        return tmp_path / request.param

    return write


@pytest.fixture
def footage(photo):
    """Makes noisy frames of a still scene."""
    noise = np.random.default_rng(0).integers
    return lambda count, height, width: (
        photo[:height, :width, 1] // 2 + noise(9, size=(count, height, width), dtype="u1")
    )


@pytest.mark.parametrize("shape", [(12, 32, 32), (20, 48, 64), (90, 40, 48)])
def test_time_last_is_refused_until_it_is_named(save, footage, refusal, shape):
    frames = footage(*shape)
    path = save(np.moveaxis(frames, 0, -1))
    assert refusal(path).endswith("Give --axes THW for the first, or --axes HWT for the second.")
    assert_array_equal(list(open_clip(path, axes="hwt")), frames)
    assert len(open_clip(path, axes="THW")) == shape[1]


@pytest.mark.parametrize("shape", [(90, 64, 32), (32, 32, 32), (20, 48, 64)])
def test_time_first_needs_no_word(save, footage, shape):
    assert len(open_clip(save(footage(*shape)))) == shape[0]


def test_a_faint_scene_with_time_last_is_told_by_its_shape(save, noise, refusal):
    assert "--axes HWT" in refusal(save(noise(32, 32, 600)))


def test_bands_with_time_last_are_refused(save, noise, refusal):
    bands = noise(70, 64, 96) // 32 + np.uint8(100 * (np.arange(64)[:, None] // 6 % 2))
    assert "--axes HWT" in refusal(save(np.moveaxis(bands, 0, -1)))


@pytest.mark.parametrize("shape", [(300, 32, 24), (600, 32, 32), (16, 64, 80)])
def test_frames_of_a_usual_shape_may_flicker(save, noise, shape):
    assert len(open_clip(save(noise(*shape) // 32 + noise(shape[0], 1, 1) // 2))) == shape[0]


@pytest.mark.parametrize("spare", [0, 1, 3, (0, 2, 5)])
def test_axes_of_length_one_are_passed_over(save, noise, spare):
    frames = noise(6, 8, 9)
    assert_array_equal(list(open_clip(save(np.expand_dims(frames, spare)))), frames)


def test_any_order_of_four_axes(save, noise):
    frames = noise(6, 8, 9, 3)
    path = save(np.moveaxis(frames, 0, -1))
    assert_array_equal(list(open_clip(path, axes="HWCT")), frames)
    assert_array_equal(list(open_clip(path, axes="HWCT", channel=2)), frames[..., 2])


def test_one_of_many_channels(save, noise, refusal):
    stack = noise(6, 5, 8, 9)
    path = save(stack)
    assert "--channel" in refusal(path)
    assert_array_equal(list(open_clip(path, channel=4)), stack[:, 4])


def test_one_channel_of_any_clip(tmp_path, noise, save_ser):
    frames = noise(2, 8, 9, 3)
    assert_array_equal(list(open_clip(save_ser(tmp_path / "a.ser", frames), channel=1)), frames[..., 1])


@pytest.mark.parametrize(
    ("name", "choices", "cause"),
    [
        ("a.npy", {"axes": "TXY"}, "--axes must be"),
        ("a.npy", {"axes": "THWC"}, "which --axes THWC does not fit"),
        ("a.npy", {"channel": 1}, "has no channel 1"),
        ("a.npy", {"channel": -1}, "counts from 0"),
        ("a.npy", {"bayer": "RGB"}, "--bayer must be"),
        ("a.ser", {"axes": "THW"}, "--axes is for"),
        ("a.ser", {"channel": 3}, "has no channel 3"),
        ("a.ser", {"bayer": "RGGB"}, "in colour already"),
    ],
)
def test_choices_that_do_not_fit(tmp_path, noise, save_ser, name, choices, cause):
    np.save(tmp_path / "a.npy", noise(2, 8, 9))
    save_ser(tmp_path / "a.ser", noise(2, 8, 9, 3))
    with pytest.raises(InputError, match=cause):
        open_clip(tmp_path / name, **choices).first()
