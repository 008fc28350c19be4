import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

from turbulence.media import open_clip, read_still


@pytest.fixture
def path(tmp_path):
    return tmp_path / "stack.tif"


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32, np.float64])
@pytest.mark.parametrize("options", [{}, {"compression": "lzw"}, {"byteorder": ">", "bigtiff": True, "tile": (16, 16)}])
@pytest.mark.parametrize(("channels", "photometric"), [((), "minisblack"), ((3,), "rgb")])
def test_pages_are_exact(path, noise, dtype, options, channels, photometric):
    frames = noise(5, 17, 23, *channels, dtype=dtype)
    tifffile.imwrite(path, frames, photometric=photometric, **options)
    assert_array_equal(list(open_clip(path)), frames, strict=True)
    assert_array_equal(list(open_clip(path).select(slice(1, None, 2))), frames[1::2])


@pytest.mark.parametrize(("stored", "read"), [("int16", "float32"), ("uint32", "float64"), ("float16", "float32")])
def test_other_types_keep_their_values(path, noise, stored, read):
    frame = noise(6, 7, dtype=stored)
    tifffile.imwrite(path, frame)
    assert_array_equal(read_still(path), frame.astype(read), strict=True)


def test_twelve_bits_go_to_full_scale(path):
    tifffile.imwrite(path, np.array([[0, 1365, 2730, 4095]], np.uint16), bitspersample=12)
    assert read_still(path).tolist() == [[0, 21845, 43690, 65535]]


def test_separate_planes_with_alpha(path, noise):
    planes = noise(4, 6, 7)
    tifffile.imwrite(path, planes, photometric="rgb", planarconfig="separate")
    assert_array_equal(read_still(path), planes[:3].transpose(1, 2, 0))


def test_white_is_zero(path, noise):
    frame = noise(6, 7)
    tifffile.imwrite(path, frame, photometric="miniswhite")
    assert_array_equal(read_still(path), 255 - frame)


def test_jpeg_compression_gives_rgb(path):
    frame = np.full((16, 16, 3), (200, 90, 30), np.uint8)
    tifffile.imwrite(path, frame, compression="jpeg")
    assert_allclose(read_still(path), frame, atol=2)


def test_thumbnail_is_not_a_frame(path, noise):
    frame = noise(12, 12)
    tifffile.imwrite(path, frame[::2, ::2], subfiletype=1)
    tifffile.imwrite(path, frame, append=True)
    assert_array_equal(read_still(path), frame)


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}])
def test_truncated_stack_is_refused(path, noise, refusal, options):
    tifffile.imwrite(path, noise(5, 16, 16), **options)
    whole = path.read_bytes()
    for length in range(0, len(whole) - 40, 7):  # the last bytes are the resolution, which no frame needs
        path.write_bytes(whole[:length])
        assert refusal(path).startswith(f"{path} is truncated"), length


def test_what_is_no_frame_is_refused(path, noise, refusal):
    tifffile.imwrite(path, noise(6, 7, 4), photometric="separated")
    assert "neither a grey nor an RGB" in refusal(path)
    tifffile.imwrite(path, np.full((6, 7), np.nan, np.float32))
    assert "NaN" in refusal(path)
    tifffile.imwrite(path, noise(5, 6, 7))
    assert f"{path} has 5 frames" in refusal(path.parent)


def test_huge_header_is_refused(path, noise, refusal):
    tifffile.imwrite(path, noise(6, 7))
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages.first.tags["ImageWidth"].overwrite(10**9)
    assert f"{path} is 1000000000 x 6; the limit is" in refusal(path)


def test_grey_palette_gives_grey(path, noise):
    frame = noise(6, 7)
    tifffile.imwrite(path, frame, colormap=np.tile(np.arange(256, dtype=np.uint16) << 8, (3, 1)))
    assert_array_equal(read_still(path), frame, strict=True)


def test_channels_on_pages_of_their_own_are_not_taken_for_frames(path, noise, refusal):
    tifffile.imwrite(path, noise(5, 2, 8, 8), imagej=True, metadata={"axes": "TCYX"})
    assert "a page for each channel" in refusal(path)
    tifffile.imwrite(path, noise(5, 8, 8), imagej=True)
    assert len(open_clip(path)) == 5
