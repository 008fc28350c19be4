import contextlib
import struct

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image, ImageOps

from turbulence.errors import InputError
from turbulence.media import open_clip, read_still

FORMATS = [("a.png", {}), ("a.bmp", {}), ("a.jpg", {}), ("a.jpg", {"progressive": True}), ("a.tif", {})]


@pytest.mark.parametrize("channels", [(), (3,), (4,)])
@pytest.mark.parametrize(("name", "dtype"), [("a.png", np.uint8), ("a.png", np.uint16), ("a.bmp", np.uint8)])
def test_lossless_files_are_exact_and_lose_their_alpha(tmp_path, noise, name, dtype, channels):
    stored = noise(17, 23, *channels, dtype=dtype)
    cv2.imwrite(str(tmp_path / name), stored)
    assert_array_equal(read_still(tmp_path / name), stored[..., 2::-1] if channels else stored, strict=True)


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".tif"])
@pytest.mark.parametrize(("mode", "read_as"), [("P", "RGB"), ("1", "L"), ("LA", "L")])
def test_palettes_and_other_modes(tmp_path, noise, suffix, mode, read_as):
    picture = Image.fromarray(noise(17, 23, 3)).convert("L" if (mode, suffix) == ("LA", ".bmp") else mode)
    picture.save(tmp_path / f"a{suffix}")
    frame = read_still(tmp_path / f"a{suffix}")
    assert_array_equal(frame >> 8 * (frame.itemsize - 1), picture.convert(read_as))  # TIFF's palettes have 16 bits


@pytest.mark.parametrize(("mode", "subsampling"), [("L", 0), ("RGB", 0), ("RGB", 2)])
def test_jpeg_agrees_with_libjpeg(tmp_path, noise, mode, subsampling):
    smooth = Image.fromarray(noise(2, 2, 3)).resize((66, 50), Image.Resampling.BILINEAR)
    smooth.convert(mode).save(tmp_path / "a.jpg", quality=95, subsampling=subsampling)
    difference = read_still(tmp_path / "a.jpg").astype(int) - np.asarray(Image.open(tmp_path / "a.jpg"))
    assert np.abs(difference).max() <= 3
    assert abs(difference.mean()) < 0.2


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_exif_orientation(tmp_path, noise, suffix, orientation):
    picture = Image.fromarray(noise(16, 24))
    picture.getexif()[ExifTags.Base.Orientation] = orientation
    picture.save(tmp_path / f"a{suffix}", exif=picture.getexif(), **({"quality": 100} if suffix == ".jpg" else {}))
    assert_allclose(read_still(tmp_path / f"a{suffix}"), ImageOps.exif_transpose(picture), atol=2)


def test_content_decides_the_decoder(tmp_path, noise):
    pixels = noise(9, 9, 3)
    Image.fromarray(pixels).save(tmp_path / "a%d.jpg", "PNG")
    assert_array_equal(read_still(tmp_path / "a%d.jpg"), pixels)


def test_jpeg_may_have_data_after_its_end(tmp_path, noise):
    path = tmp_path / "a.jpg"
    Image.fromarray(noise(16, 16, 3)).save(path)
    expected = read_still(path)
    path.write_bytes(path.read_bytes() + b"ftypmp42\xff\xda" + noise(500).tobytes())
    assert_array_equal(read_still(path), expected)


@pytest.mark.parametrize(("name", "options"), FORMATS)
def test_file_cut_at_any_byte_is_refused(tmp_path, noise, refusal, name, options):
    path = tmp_path / name
    # In a JPEG, the comment stands for a thumbnail, whose end marker is not the file's.
    Image.fromarray(noise(9, 10, 3)).save(path, **options, comment=b"\xff\xd9")
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        assert refusal(path).startswith(str(path)), length


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_corrupt_pixels_are_refused(tmp_path, noise, refusal, name):
    path = tmp_path / name
    Image.fromarray(noise(64, 64, 3)).save(path)
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2] + whole[len(whole) // 2 + 500 :])
    assert refusal(path) == f"{path} is truncated or corrupt."


@pytest.mark.parametrize(("name", "options"), FORMATS)
def test_mutated_headers_give_a_frame_or_a_refusal(tmp_path, noise, capfd, name, options):
    path = tmp_path / name
    Image.fromarray(noise(9, 10, 3)).save(path, **options)
    whole = np.fromfile(path, np.uint8)
    for _ in range(300):
        mutated = whole.copy()
        mutated[noise(2)] = noise(2)
        mutated.tofile(path)
        with contextlib.suppress(InputError):
            assert read_still(path).shape[2:] in [(), (3,)]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "layout"), [("a.png", ">II"), ("a.bmp", "<ii"), ("a.jpg", ">HH")], ids=["png", "bmp", "jpeg"]
)
def test_huge_header_is_refused(tmp_path, refusal, name, layout):
    path = tmp_path / name
    Image.new("L", (77, 77)).save(path)
    path.write_bytes(path.read_bytes().replace(struct.pack(layout, 77, 77), struct.pack(layout, 20000, 20000)))
    assert f"{path} is 20000 x 20000; the limit is" in refusal(path)


@pytest.mark.parametrize(
    ("name", "channels", "dtype"),
    [("a.pgm", (), np.uint8), ("a.pgm", (), np.uint16), ("a.ppm", (3,), np.uint16), ("a.webp", (3,), np.uint8)],
)
@pytest.mark.parametrize("binary", [0, 1])
def test_netpbm_and_webp_are_exact(tmp_path, noise, refusal, name, channels, dtype, binary):
    stored, path = noise(17, 23, *channels, dtype=dtype), tmp_path / name
    cv2.imwrite(path, stored, [cv2.IMWRITE_WEBP_QUALITY, 101] if name == "a.webp" else [cv2.IMWRITE_PXM_BINARY, binary])
    assert_array_equal(open_clip(tmp_path).first(), stored[..., ::-1] if channels else stored, strict=True)
    path.write_bytes(path.read_bytes()[:-60])
    assert "truncated" in refusal(path)


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_lossy_webp_agrees_with_libwebp(tmp_path, scene, mode):
    picture = Image.fromarray(scene(1)[0]).convert(mode)
    picture.putpixel((0, 0), (0,) * len(mode))
    picture.save(tmp_path / "a.webp")
    assert (
        np.abs(read_still(tmp_path / "a.webp") - np.asarray(Image.open(tmp_path / "a.webp"), int)[..., :3]).mean() < 1
    )


@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.ppm"])
def test_an_animation_is_a_clip(tmp_path, noise, refusal, name):
    frames, path = noise(1, 16, 20, 3).repeat(6, 0), tmp_path / name
    for index in range(1, 6):  # so that each frame is stored as a patch on the one before
        frames[index:, 2 * index, 3] = index
    pictures = list(map(Image.fromarray, frames))
    if name == "a.ppm":
        path.write_bytes(b"".join(b"P6 20 16 255\n" + frame.tobytes() for frame in frames))
    else:
        pictures[0].save(path, save_all=True, append_images=pictures[1:], lossless=True, duration=100)
    assert_array_equal(list(open_clip(path)), frames)
    assert_array_equal(list(open_clip(path).select(slice(4, None))), frames[4:])
    assert "is a clip and not a frame" in refusal(tmp_path)
