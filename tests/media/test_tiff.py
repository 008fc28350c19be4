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
    assert refusal(path) == f"{path} has 2 channels. Give --channel 0 to 1 for one channel."
    tifffile.imwrite(path, noise(5, 8, 8), imagej=True)
    assert len(open_clip(path)) == 5


@pytest.mark.parametrize(
    ("kind", "axes"), [("ome", "TCYX"), ("ome", "CTYX"), ("ome", "TZYX"), ("imagej", "TCYX"), ("shaped", "CTYX")]
)
def test_a_channel_is_chosen_by_the_metadata(path, noise, refusal, kind, axes):
    stack = noise(6, 3, 8, 9)
    stored = stack if axes[0] == "T" else stack.swapaxes(0, 1)
    tifffile.imwrite(path, stored, photometric="minisblack", metadata={"axes": axes}, **{kind: True})
    ours = axes.replace("Z", "C").replace("YX", "HW")
    assert refusal(path) == f"{path} has 3 channels. Give --axes {ours} for RGB, or --channel 0 to 2 for one channel."
    assert_array_equal(list(open_clip(path, channel=1)), stack[:, 1])
    assert_array_equal(list(open_clip(path, axes=ours)), np.moveaxis(stack, 1, -1))


def test_other_images_of_an_ome_file_are_no_frames(path, noise):
    frames = noise(5, 16, 16)
    with tifffile.TiffWriter(path, ome=True) as tiff:
        tiff.write(frames[0, :8, :8], metadata={"Name": "thumbnail"})
        tiff.write(frames, metadata={"axes": "TYX"})
    assert_array_equal(list(open_clip(path)), frames)


@pytest.mark.parametrize("step", [1, 5])
def test_a_stack_that_was_written_in_parts(path, noise, step):
    frames = noise(10, 8, 9)
    for start in range(0, 10, step):
        tifffile.imwrite(path, frames[start : start + step].squeeze(), append=True)
    assert_array_equal(list(open_clip(path)), frames)


def test_rgb_pages_are_never_channels(path, noise):
    frames = noise(6, 8, 9, 3)
    tifffile.imwrite(path, frames, photometric="rgb", ome=True)
    assert_array_equal(list(open_clip(path)), frames)


def test_time_last_is_read_where_the_file_says_so(path, noise):
    frames = noise(6, 8, 9)
    tifffile.imwrite(path, np.moveaxis(frames, 0, -1), metadata={"axes": "YXT"})
    assert_array_equal(list(open_clip(path)), frames)


@pytest.mark.parametrize("kind", ["ome", "imagej"])
def test_channels_stay_apart_when_fewer_frames_were_taken_than_planned(path, noise, kind):
    stack = noise(6, 2, 8, 9)
    tifffile.imwrite(path, stack, metadata={"axes": "TCYX"}, **{kind: True})
    said = tifffile.tiffcomment(path)
    for taken, planned in (('SizeT="6"', 'SizeT="9"'), ("frames=6", "frames=9"), ("images=12", "images=18")):
        said = said.replace(taken, planned)
    tifffile.tiffcomment(path, said)
    assert_array_equal(list(open_clip(path, channel=1)), stack[:, 1])


def test_a_resolution_of_nothing_over_nothing(path, noise):
    tifffile.imwrite(path, noise(6, 7))
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages.first.tags["XResolution"].overwrite((0, 0))
    assert open_clip(path).playback(slice(None)).aspect is None


def test_a_stack_after_its_thumbnail(tmp_path, noise):
    frames = noise(6, 16, 18)
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(frames[0, :8, :8], subfiletype=1)
        tiff.write(frames)
    assert_array_equal(list(open_clip(tmp_path / "a.tif")), frames)
