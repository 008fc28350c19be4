"""Any frame of a video is the one that decoding from the start gives, and damage costs no other frame its place."""

import re

import av
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from turbulence.media import open_clip, timeline, video
from turbulence.media.ffmpeg_frames import to_array

CLOSED = {"g": "8", "x264-params": "scenecut=0:b-adapt=0"}
OPEN = {"g": "8", "x264-params": "scenecut=0:b-adapt=0:open-gop=1"}
FORMS = [
    ("a.mp4", "libx264", CLOSED),
    ("a.mp4", "libx264", OPEN),
    ("a.mp4", "libx264", {"g": "8", "x264-params": "intra-refresh=1"}),
    ("a.mov", "libx265", {"x265-params": "keyint=8:log-level=none"}),
    ("a.mkv", "libx264", OPEN),
    ("a.avi", "libx264", CLOSED),
    ("a.avi", "mpeg4", {"g": "8"}),
    ("a.avi", "mpeg4", {"g": "8", "bf": "2"}),
    ("a.ts", "libx264", OPEN),
    ("a.mpg", "mpeg2video", {"g": "8", "bf": "2"}),
    ("a.webm", "libvpx-vp9", {"g": "8", "cpu-used": "8"}),
    ("a.wmv", "wmv2", {"g": "8"}),
    ("a.h264", "libx264", CLOSED),
    ("a.y4m", "rawvideo", {}),
]


def decode_plainly(path):
    with av.open(path) as container:
        return np.stack([to_array(frame) for frame in container.decode(video=0)])


@pytest.fixture
def decoded(monkeypatch):
    """The packets that reach a decoder."""
    packets, decode = [], timeline.decode
    for module in (timeline, video):
        monkeypatch.setattr(module, "decode", lambda stream, packet: packets.append(packet) or decode(stream, packet))
    return packets


@pytest.mark.parametrize(("name", "codec", "options"), FORMS)
def test_seeking_is_exact(tmp_path, film, scene, name, codec, options):
    path = film(tmp_path / name, scene(27), codec, options)
    clip, expected = open_clip(path), decode_plainly(path)
    assert len(clip) == len(expected) == 27
    assert_array_equal(list(clip), expected)
    for start in range(5, 27):
        assert_array_equal(list(clip.select(slice(start, start + 2))), expected[start : start + 2])
    assert_array_equal(list(clip.take([1, 2, 15, 26])), expected[[1, 2, 15, 26]])
    assert clip.playback(slice(6, 23, 2)).time(9) == pytest.approx(18 / 25)


def test_fragmented_mp4(tmp_path, film, scene):
    path = film(
        tmp_path / "a.mp4",
        scene(27),
        options=CLOSED,
        muxing={"movflags": "frag_keyframe+default_base_moof+global_sidx"},
    )
    assert_array_equal(list(open_clip(path).select(slice(20, None))), decode_plainly(path)[20:])


def test_recording_that_begins_between_key_frames(tmp_path, film, scene):
    path = film(tmp_path / "a.ts", scene(27), options=CLOSED)
    expected = decode_plainly(path)
    with av.open(path) as container:
        position = list(container.demux())[3].pos
    path.write_bytes(path.read_bytes()[position:])
    assert_array_equal(list(open_clip(path)), expected[8:])


def test_recordings_joined_end_to_end(tmp_path, film, scene):
    path = film(tmp_path / "a.ts", scene(12), options=CLOSED)
    expected = decode_plainly(path)
    path.write_bytes(2 * path.read_bytes())
    clip = open_clip(path)
    assert_array_equal(list(clip.select(slice(21, None))), expected[9:])
    assert clip.playback(slice(None)).time(24) == pytest.approx(24 / 25)


@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
def test_a_join_in_mpeg_ts_damages_no_frame(tmp_path, film, scene, codec):
    parts = [film(tmp_path / f"{index}.ts", frames, codec) for index, frames in enumerate(np.split(scene(14), 2))]
    (tmp_path / "a.ts").write_bytes(b"".join(path.read_bytes() for path in parts))
    assert_array_equal(list(open_clip(tmp_path / "a.ts")), np.concatenate(list(map(decode_plainly, parts))))


def test_a_gap_in_mpeg_ts_is_blamed_on_its_own_frame(tmp_path, film, noise):
    path = film(tmp_path / "a.ts", noise(8, 48, 64, 3), "libx265", {"x265-params": "bframes=0:log-level=none"})
    with av.open(path) as container:
        start = list(container.demux())[4].pos + 188
    path.write_bytes(path.read_bytes()[:start] + path.read_bytes()[start + 188 :])
    assert [frame is None for frame in open_clip(path).salvage(slice(5))] == [False] * 4 + [True]


def test_an_old_encoders_name_survives_a_seek(tmp_path, film, photo):
    """The decoder makes up for bugs of x264 before build 151, which only the first packet names."""
    path = film(tmp_path / "a.mp4", np.stack([photo[:64, :64]] * 20), options=CLOSED | {"qp": "0"})
    as_new = decode_plainly(path)
    path.write_bytes(re.sub(rb"x264 - core \d{3}", b"x264 - core 142", path.read_bytes()))
    expected = decode_plainly(path)
    assert (expected[16:] != as_new[16:]).any()
    assert_array_equal(list(open_clip(path).select(slice(16, None))), expected[16:])


def test_palette_survives_a_seek(tmp_path, noise):
    frames, greys = noise(9, 16, 16), np.repeat(np.arange(256, dtype=np.uint8)[:, None], 4, 1)
    with av.open(tmp_path / "a.avi", "w") as container:
        stream = container.add_stream("rawvideo", 25, width=16, height=16, pix_fmt="pal8")
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray((frame, greys), "pal8")))
    assert_array_equal(list(open_clip(tmp_path / "a.avi").select(slice(6, None))), frames[6:], strict=True)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_only_nearby_packets_are_decoded(tmp_path, film, scene, decoded, name):
    clip = open_clip(film(tmp_path / name, scene(200, 16, 16), options=CLOSED))
    assert not decoded
    assert len(list(clip.take([3, 150]))) == 2
    assert len(decoded) < 70  # two groups of 8, and up to 16 frames in flight for each


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.avi", "ffv1")])
def test_opening_reads_the_index_and_not_the_packets(tmp_path, film, scene, monkeypatch, name, codec):
    path, read, packets = film(tmp_path / name, scene(100, 16, 16), codec, {"g": "8"}), [], timeline._packets
    monkeypatch.setattr(timeline, "_packets", lambda *file: (read.append(1) or each for each in packets(*file)))
    assert len(open_clip(path)) == 100
    assert len(read) < 20


@pytest.mark.parametrize("ruined", [0, 11])
@pytest.mark.parametrize("spared", [0, 0.5])
@pytest.mark.parametrize(
    ("name", "codec", "options", "stored"),
    [
        ("a.mp4", "libx264", CLOSED, "yuv420p"),
        ("a.mkv", "ffv1", {"level": "3", "g": "1"}, "bgr0"),
        ("a.avi", "mjpeg", {}, "yuvj420p"),
        ("a.avi", "mpeg4", {"g": "8"}, "yuv420p"),
    ],
)
def test_damaged_frame_keeps_its_place(tmp_path, film, noise, capfd, name, codec, options, stored, ruined, spared):
    path = film(tmp_path / name, noise(24, 48, 64, 3), codec, options, pix_fmt=stored)
    expected, data = decode_plainly(path), bytearray(path.read_bytes())
    with av.open(path) as container:
        packet = sorted((each for each in container.demux() if each.size), key=lambda each: each.pts)[ruined]
    start, kept = data.index(bytes(packet)), int(spared * packet.size)
    data[start + kept : start + packet.size] = bytes(packet.size - kept)
    path.write_bytes(data)
    clip = open_clip(path)
    frames = list(clip.salvage(slice(None)))
    assert len(frames) == 24
    assert frames[ruined] is None
    for index in range(24):
        if index // 8 != ruined // 8 or (codec in ("ffv1", "mjpeg") and index != ruined):
            assert_array_equal(frames[index], expected[index])
    for start in (ruined + 1, ruined + 4):
        assert_array_equal(next(clip.salvage(slice(start, None))), frames[start])
    assert clip.first().shape == (48, 64, 3)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("top_first", [True, False])
@pytest.mark.parametrize(("name", "codec"), [("a.mov", "mpeg2video"), ("a.ts", "libx264")])
def test_interlaced_frames_show_their_first_field(tmp_path, name, codec, top_first):
    time, y, x = np.mgrid[:24, :64, :64]
    fields = np.rint(128 + 80 * np.sin((x - 3 * time + y / 4) / 4)).astype(np.uint8)
    woven = np.where(y[::2] % 2 != top_first, fields[::2], fields[1::2])
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add("buffer", "video_size=64x64:pix_fmt=rgb24:time_base=1/25"),
        graph.add("setfield", "tff" if top_first else "bff"),
        graph.add("buffersink"),
    ).configure()
    with av.open(tmp_path / name, "w") as container:
        options = {"flags": "+ildct+ilme", "g": "4", "qmax": "2" if codec == "mpeg2video" else "12"}
        stream = container.add_stream(codec, 25, options, width=64, height=64)
        for pts, picture in enumerate(woven):
            graph.push(av.VideoFrame.from_ndarray(np.dstack([picture] * 3)))
            frame = graph.pull().reformat(format="yuv420p", dst_color_range="MPEG")
            frame.pts = pts
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    clip = open_clip(tmp_path / name)
    frames = np.stack(list(clip))
    assert np.abs(woven - fields[::2].astype(float)).mean() > 15
    assert np.abs(frames[..., 1] - fields[::2].astype(float)).mean((1, 2)).max() < 3
    assert_array_equal(list(clip.select(slice(4, 9, 4))), frames[4:9:4])
