import io
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from av.video.reformatter import ColorRange
from numpy.testing import assert_allclose, assert_array_equal

from turbulence.media import open_clip
from turbulence.media.headers import promised_length

BT709, UNTAGGED, BT601 = 1, 2, 6  # ITU-T H.273's matrix coefficients


def encode(path, arrays, given, codec="ffv1", stored=None, rotation=0, options=None, first_pts=0, **tags):
    frames = [av.VideoFrame.from_ndarray(array, given) for array in arrays]
    with av.open(f"file:{path}", "w", options=options) as container:
        stream = container.add_stream(codec, 25, width=frames[0].width, height=frames[0].height)
        stream.codec_context.pix_fmt = stored or given
        if rotation:
            stream.set_display_rotation(rotation)
        for target in (stream.codec_context, *frames):
            for name, value in tags.items():
                setattr(target, name, value)
        for pts, frame in enumerate(frames, first_pts):
            frame.pts = pts
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("given", "stored", "channels", "dtype"),
    [
        ("gray", "gray", (), np.uint8),
        ("gray16le", "gray16le", (), np.uint16),
        ("rgb24", "bgr0", (3,), np.uint8),
        ("rgb48le", "gbrp16le", (3,), np.uint16),
    ],
)
@pytest.mark.parametrize("name", ["a.mkv", "a.avi"])
def test_lossless_video_of_odd_size_is_exact(tmp_path, noise, name, given, stored, channels, dtype):
    frames = noise(4, 19, 33, *channels, dtype=dtype)
    clip = open_clip(encode(tmp_path / name, frames, given, stored=stored))
    assert len(clip) == 4
    assert_array_equal(list(clip), frames, strict=True)


def test_ten_bits_go_to_full_scale(tmp_path):
    ramp = np.arange(1024, dtype=np.uint16).reshape(32, 32)
    (frame,) = open_clip(encode(tmp_path / "a.mkv", [ramp], "gray10le"))
    assert_allclose(frame, ramp / 1023 * 65535, atol=1)


@pytest.mark.parametrize(
    ("matrix", "kr", "kb"), [(BT601, 0.299, 0.114), (BT709, 0.2126, 0.0722), (UNTAGGED, 0.299, 0.114)]
)
@pytest.mark.parametrize("color_range", [ColorRange.MPEG, ColorRange.JPEG])
@pytest.mark.parametrize(("stored", "dtype"), [("yuv420p", np.uint8), ("yuv420p10le", np.uint16)])
def test_colour_tags_are_obeyed(tmp_path, stored, dtype, color_range, matrix, kr, kb):
    red, green, blue = 0.8, 0.35, 0.1
    luma = kr * red + (1 - kr - kb) * green + kb * blue
    top = 255 if dtype == np.uint8 else 1023 / 4
    black, luma_span, chroma_span = (16, 219, 224) if color_range == ColorRange.MPEG else (0, top, top)
    planes = np.empty((24, 16))
    planes[:16] = black + luma_span * luma
    planes[16:20] = 128 + chroma_span * (blue - luma) / (2 - 2 * kb)
    planes[20:] = 128 + chroma_span * (red - luma) / (2 - 2 * kr)
    planes = np.rint(planes * (1 if dtype == np.uint8 else 4)).astype(dtype)
    (frame,) = open_clip(encode(tmp_path / "a.mkv", [planes], stored, colorspace=matrix, color_range=color_range))
    assert frame.dtype == dtype
    assert_allclose(
        frame[8, 8] / np.iinfo(dtype).max, (red, green, blue), atol=1.5 / 255 if dtype == np.uint8 else 1.5 / 1023
    )


def test_limited_range_grey_is_expanded(tmp_path):
    stored = np.tile(np.array([16, 89, 162, 235], np.uint8), (16, 4))
    (frame,) = open_clip(encode(tmp_path / "a.mkv", [stored], "gray", color_range=ColorRange.MPEG))
    assert frame[0, :4].tolist() == [0, 85, 170, 255]


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_rotation_tag(tmp_path, noise, turns):
    frames = noise(2, 16, 24, 3)
    path = encode(tmp_path / "a.mov", frames, "rgb24", "png", rotation=90 * turns)
    assert_array_equal(list(open_clip(path)), np.rot90(frames, turns, axes=(1, 2)))


@pytest.mark.parametrize(("name", "aspect"), [("a.mkv", None), ("a.mp4", Fraction(4, 3))])
def test_playback_is_in_exact_fractions(tmp_path, film, scene, name, aspect):
    """FFmpeg's own ratios compare equal to these, but round their products, and are 0 where they are unset."""
    path = film(tmp_path / name, scene(3), sample_aspect_ratio=aspect or 0)
    playback = open_clip(path).playback(slice(None))
    assert (playback.rate, playback.time(2), playback.aspect) == (25, Fraction(2, 25), aspect)
    assert [type(each) for each in (playback.rate, playback.tick, playback.aspect)] == [
        Fraction,
        Fraction,
        type(aspect),
    ]


@pytest.mark.parametrize("hidden", [0, 3])
def test_selection_counts_frames_as_a_player_shows_them(tmp_path, hidden):
    """H.264 stores frames out of order, and an edit list hides those before time 0."""
    frames = [np.full((32, 32, 3), 20 * index, np.uint8) for index in range(12)]
    clip = open_clip(encode(tmp_path / "a.mp4", frames, "rgb24", "libx264", "yuv420p", first_pts=-hidden))
    assert len(clip) == 12 - hidden
    assert_allclose(list(clip.select(slice(2, None, 3))), frames[hidden + 2 :: 3], atol=4)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [("a.avi", "mpeg4", None), ("a.mkv", "libx264", None), ("a.mp4", "libx264", {"movflags": "faststart"})],
)
def test_video_cut_short_is_refused_but_its_start_can_be_used(tmp_path, noise, refusal, name, codec, options):
    path = encode(tmp_path / name, noise(20, 32, 32, 3), "rgb24", codec, "yuv420p", options=options)
    whole, expected = path.read_bytes(), list(open_clip(path))
    with av.open(path) as container:
        packet = list(container.demux())[12]
    for length in (packet.pos + packet.size // 2, packet.pos + packet.size):
        path.write_bytes(whole[:length])
        assert refusal(path).startswith(f"{path} is truncated: ")
        assert_array_equal(list(open_clip(path).select(slice(5))), expected[:5])


@pytest.mark.parametrize(("name", "codec"), [("a.avi", "mpeg4"), ("a.mp4", "libx264")])
def test_corrupt_frame_is_refused(tmp_path, noise, refusal, name, codec):
    path = encode(tmp_path / name, noise(6, 64, 64, 3), "rgb24", codec, "yuv420p")
    with av.open(path) as container:
        packet = list(container.demux())[3]
    data = np.fromfile(path, np.uint8)
    data[packet.pos + packet.size // 4 : packet.pos + packet.size] = 0
    data.tofile(path)
    assert f"{path} is truncated or corrupt" in refusal(path)


def test_files_that_hold_no_video(tmp_path, noise, refusal):
    path = encode(tmp_path / "a.mp4", noise(4, 32, 32, 3), "rgb24", "libx264", "yuv420p")
    for data in (path.read_bytes()[:2000], b"", b"just words"):
        path.write_bytes(data)
        assert refusal(path).startswith(f"{path} is truncated, corrupt, or not a video")
    with av.open(tmp_path / "sound.mkv", "w") as container:
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), layout="mono")
        silence.sample_rate = 8000
        container.mux(container.add_stream("pcm_s16le", 8000, layout="mono").encode(silence))
    assert "has no video stream" in refusal(tmp_path / "sound.mkv")


def test_playlists_and_protocols_are_not_followed(tmp_path, noise, refusal, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frames = noise(2, 2, 16, 16)
    encode(tmp_path / "a.mkv", frames[0], "gray")
    Path("list.mp4").write_text("ffconcat version 1.0\nfile a.mkv\n")
    assert "not a video" in refusal("list.mp4")
    encode(tmp_path / "concat:a.mkv", frames[1], "gray")
    assert_array_equal(list(open_clip("concat:a.mkv")), frames[1])


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "ffv1"), ("a.avi", "ffv1"), ("a.mp4", "libx264")])
def test_mutated_files_give_frames_or_a_refusal(tmp_path, film, scene, mutations, name, codec):
    path = film(tmp_path / name, scene(4, 16, 16), codec)
    mutations(path, path.stat().st_size, 100)


@pytest.mark.parametrize(
    ("data", "length"),
    [
        (b"RIFF\4\0\0\0AVI RIFF\x64\0\0\0AVIX", 120),
        (b"RIFF\xff\xff\xff\xffAVI ", 0),
        (b"\x1a\x45\xdf\xa3\x81\0\x18\x53\x80\x67\x41\x00", 12 + 256),
        (b"\x1a\x45\xdf\xa3\x81\0\x18\x53\x80\x67\x01" + 7 * b"\xff", 0),
    ],
    ids=["second AVI chunk", "streamed AVI", "Matroska", "streamed Matroska"],
)
def test_promised_length(data, length):
    assert promised_length(io.BytesIO(data)) == length


def test_absurd_index_is_damage_and_not_a_lack_of_memory(tmp_path, film, scene, refusal):
    path = film(tmp_path / "a.mp4", scene(4))
    data = bytearray(path.read_bytes())
    data[data.index(b"stsz") + 20] = 0x3F  # the top byte of the second frame's size
    path.write_bytes(data)
    assert "truncated" in refusal(path)


@pytest.mark.parametrize(("tag", "dtype"), [(b"Y16 ", "<u2"), (b"BY8 ", "u1"), (b"BA81", "u1")])
def test_cameras_raw_avi(tmp_path, noise, tag, dtype):
    frames = noise(5, 18, 34, dtype=dtype)
    path = encode(tmp_path / "a.avi", frames, "gray" if dtype == "u1" else "gray16le", "rawvideo")
    start = (data := path.read_bytes()).index(b"strf") + 24
    path.write_bytes(data[:start] + tag + data[start + 4 :])
    assert_array_equal(list(open_clip(path)), frames, strict=True)
    assert_array_equal(open_clip(path).first(slice(3, None)), frames[3])


@pytest.mark.parametrize("name", ["a.mjpeg", "a.bin"])
def test_raw_mjpeg(tmp_path, scene, name):
    frames = scene(6)[..., 0]
    (tmp_path / name).write_bytes(b"".join(cv2.imencode(".jpg", frame)[1].tobytes() for frame in frames))
    assert_allclose(list(open_clip(tmp_path / name).select(slice(2, None))), frames[2:], atol=3)


@pytest.mark.parametrize(
    ("name", "data", "size"),
    [
        ("a.y4m", b"YUV4MPEG2 W60000 H50000 F25:1 Cmono\nFRAME\n", "60000 x 50000"),
        ("a.y4m", b"YUV4MPEG2 F25:1 H20000 W16000\nFRAME\n", "16000 x 20000"),
        ("a.gif", b"GIF89a\xb0\x36\xb0\x36", "14000 x 14000"),
    ],
)
def test_oversized_header_gets_the_limit(tmp_path, refusal, name, data, size):
    (tmp_path / name).write_bytes(data + bytes(99))
    assert f"is {size}; the limit is" in refusal(tmp_path / name)
