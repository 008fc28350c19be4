import errno
import os
import subprocess
import sys
from datetime import datetime
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from turbulence.errors import InputError
from turbulence.media import check_outputs, depth_to_write, is_written, open_clip, open_writer, write_still

SUFFIXES = [".mp4", ".mov", ".mkv", ".avi", ".webm"]


@pytest.fixture(autouse=True)
def _in_a_silent_scratch_folder(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    yield
    assert capfd.readouterr() == ("", "")


def write(output, pictures, **options):
    with open_writer(output, np.zeros_like(pictures[0]), **options) as writer:
        for picture in pictures:
            writer.write(picture)
    return output


def copy(path, output, frames=slice(None), **options):
    source = open_clip(path)
    return write(output, list(source.select(frames)), source=source, frames=frames, **options)


def levels(frames):
    frames = np.stack(list(frames))
    return frames * (255 / np.iinfo(frames.dtype).max)


def times(path):
    with av.open(path) as container:
        return [frame.time for frame in container.decode(video=0)]


def listing():
    return sorted(map(str, Path().rglob("*")))


@pytest.mark.parametrize("output", ["a.mkv", "a.AVI", "été/"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [(), (3,)])
def test_lossless_outputs_are_exact(noise, output, dtype, channels):
    frames = noise(3, 19, 33, *channels, dtype=dtype)
    assert_array_equal(list(open_clip(write(output, frames))), frames, strict=True)
    assert is_written(output)


def test_floats_go_to_a_folder_of_tiffs(noise):
    frames = noise(2, 8, 9, dtype=np.float32)
    assert_array_equal(list(open_clip(write("out/", frames))), frames, strict=True)
    assert listing() == ["out", "out/000000.tif", "out/000001.tif"]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize(
    ("output", "size", "codec", "stored"),
    [
        ("a.mp4", (48, 64), "h264", "yuv420p"),
        ("a.mp4", (47, 64), "vp9", "yuv420p"),
        ("a.mp4", (48, 63), "vp9", "yuv420p"),
        ("a.mov", (47, 64), "prores", "yuv422p10le"),
        ("a.mov", (48, 63), "prores", "yuv444p12le"),
    ],
)
def test_lossy_outputs_keep_size_and_colour(scene, output, size, codec, stored, dtype):
    frames = scene(4, *size, dtype)
    error = levels(open_clip(write(output, frames))) - levels(frames)
    assert np.abs(error.mean((0, 1, 2))).max() < (2 if codec == "vp9" else 0.7)  # reading stretches odd chroma
    assert error.std() < 3
    assert np.abs(error[:, :, -1]).mean() < 5
    with av.open(output) as container:
        assert (container.streams[0].name, container.streams[0].codec_context.pix_fmt) == (codec, stored)
    data = Path(output).read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")


@pytest.mark.parametrize(("output", "tolerance"), [("a.mp4", 1), ("a.mov", 0.2)])
@pytest.mark.parametrize("level", [0, 30000, 65535])
def test_grey_stays_grey_and_keeps_its_level(output, tolerance, level):
    frames = np.full((2, 32, 32), level, np.uint16)
    read = levels(open_clip(write(output, frames)))
    assert np.ptp(read, axis=-1).max() < 0.01
    assert_allclose(read, level / 257, atol=tolerance)


@pytest.mark.parametrize(
    ("output", "codec", "crf", "stored"),
    [
        ("a.mkv", None, 10, "h264"),
        ("a.mp4", "h264", 10, "h264"),
        ("a.mp4", "hevc", 10, "hevc"),
        ("a.mp4", "av1", 10, "av1"),
        ("a.mov", "png", None, "png"),
        ("a.avi", "mjpeg", None, "mjpeg"),
        ("a.avi", "mpeg4", None, "mpeg4"),
        ("a.avi", "rawvideo", None, "rawvideo"),
    ],
)
def test_codec_and_crf_override(scene, output, codec, crf, stored):
    frames = scene(3, 64, 65)
    assert np.abs(levels(open_clip(write(output, frames, codec=codec, crf=crf))) - frames).mean() < 2
    with av.open(output) as container:
        assert container.streams[0].codec_context.codec.canonical_name == stored


def test_crf_sets_the_quality(noise):
    frames = noise(2, 32, 32, 3)
    fine, coarse = (Path(write(f"{crf}.mp4", frames, crf=crf)).stat().st_size for crf in (5, 45))
    assert fine > 2 * coarse


@pytest.mark.parametrize(
    ("output", "options", "cause"),
    [
        ("a.mp4", {"codec": "nonesuch"}, "no video encoder 'nonesuch'"),
        ("a.mp4", {"codec": "aac"}, "no video encoder 'aac'"),
        ("a.webm", {"codec": "h264"}, "can't hold libx264"),
        ("a.mp4", {"codec": "prores"}, "can't hold prores"),
        ("a.avi", {"codec": "h261"}, "can't hold h261 at 64 x 48"),
        ("a.mp4", {"crf": 52}, "from 0 to 51"),
        ("a.mp4", {"crf": float("nan")}, "from 0 to 51"),
        ("a.mkv", {"codec": "ffv1", "crf": 20}, "has no --crf"),
        ("a.mkv", {"rate": 0}, "frame rate"),
        ("a.wmv", {}, "video is written as"),
        ("out/", {"crf": 20}, "for video files"),
        ("absent/a.mp4", {}, "there is no folder"),
    ],
)
def test_options_are_checked_before_any_frame(scene, output, options, cause):
    with pytest.raises(InputError, match=cause), open_writer(output, scene(1)[0], **options):
        pytest.fail("entered")
    assert listing() == []


def test_precision_is_not_lost_silently(noise):
    thermal = 7000 + noise(2, 16, 16).astype(np.uint16)
    with pytest.raises(InputError, match="would flatten"):
        copy(write("thermal.mkv", thermal), "a.mp4")
    with pytest.raises(InputError, match="can't hold floats"):
        write("a.mkv", thermal.astype(np.float32))
    with pytest.raises(InputError, match="gets 8 bits"):
        depth_to_write("a.mp4", thermal.dtype, 16)
    assert depth_to_write("a.mov", np.dtype(np.uint8)) == 16


def test_frames_must_match_the_first(noise):
    with pytest.raises(InputError, match="Frame 1 to write is 9 x 8"):
        write("a.mkv", [noise(8, 8), noise(8, 9)])


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".webm"])
@pytest.mark.parametrize("frames", [slice(None), slice(3, 9), slice(1, None, 3)])
def test_uneven_timestamps_are_kept(film, scene, suffix, frames):
    stamps = [0, 20, 75, 100, 300, 310, 350, 600, 640, 645, 700, 1500]
    expected = np.array(stamps[frames]) / 1000
    path = copy(film("in.mkv", scene(12), stamps=stamps), f"a{suffix}", frames)
    assert_allclose(times(path), expected - expected[0], atol=1e-6)
    assert len(open_clip(path)) == len(expected)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_frame_rate_is_kept(scene, suffix):
    path = copy(write("in.mp4", scene(9, 16, 16), rate=30000 / 1001), f"a{suffix}")
    assert_allclose(times(path), np.arange(9) * 1001 / 30000, atol=1e-3)
    with av.open(path) as container:
        assert container.duration / 1e6 == pytest.approx(9 * 1001 / 30000, abs=2e-3)
        assert container.streams[0].average_rate == pytest.approx(30000 / 1001, rel=1e-3)


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv"])
@pytest.mark.parametrize("tags", [(1, 1, 1, 1), (6, 6, 6, 2), (9, 18, 1, 1), (2, 2, 2, 1)])
def test_colour_tags_are_kept(film, scene, suffix, tags):
    tags = dict(zip(("color_primaries", "color_trc", "colorspace", "color_range"), tags, strict=True))
    source = film("in.mp4", scene(2), **tags)
    path = copy(source, f"a{suffix}")
    assert np.abs(levels(open_clip(path)) - levels(open_clip(source))).mean() < 2
    with av.open(path) as container:
        frame = next(container.decode())
    forced = {".mp4": {}, ".mov": {"color_range": 1}, ".mkv": {"colorspace": 0, "color_range": 2}}[suffix]
    assert {name: getattr(frame, name) or 1 for name in tags} == {k: v or 1 for k, v in (tags | forced).items()}


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("rotation", "size", "aspect"), [(0, (64, 48), 4 / 3), (90, (48, 64), 3 / 4)])
def test_output_is_upright_with_the_same_shape_on_screen(film, scene, suffix, rotation, size, aspect):
    path = copy(film("in.mp4", scene(2), rotation=rotation, sample_aspect_ratio=Fraction(4, 3)), f"a{suffix}")
    with av.open(path) as container:
        frame = next(container.decode())
        assert (frame.width, frame.height, frame.rotation) == (*size, 0)
        assert float(container.streams[0].sample_aspect_ratio) == pytest.approx(aspect, 0.01)
    assert open_clip(path).playback(slice(None)).aspect == pytest.approx(aspect, 0.01)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("name", "sound"), [("in.mp4", "aac"), ("in.mov", "pcm_s16le"), ("in.ts", "ac3")])
@pytest.mark.parametrize("frames", [slice(None), slice(35, 45)])
def test_sound_stays_with_its_frames(film, scene, suffix, name, sound, frames):
    chosen = range(50)[frames]
    path = copy(film(name, scene(50, 16, 16), sound=sound), f"a{suffix}", frames)
    assert times(path)[0] == 0
    with av.open(path) as container:
        resampler = av.AudioResampler("flt", "mono", 48000)
        decoded = list(container.decode(audio=0))
        samples = np.concatenate([part.to_ndarray()[0] for frame in decoded for part in resampler.resample(frame)])
        if suffix == ".mp4":
            assert container.streams.audio[0].name == "aac"
    assert len(samples) / 48000 == pytest.approx(len(chosen) / 25, abs=0.05)
    time = chosen.start / 25 + decoded[0].time + np.arange(2400, 12000) / 48000
    lags = np.arange(-240, 241) / 48000
    match = np.sin(2 * np.pi * (300 * (time + lags[:, None]) + 200 * (time + lags[:, None]) ** 2)) @ samples[2400:12000]
    assert abs(lags[match.argmax()]) <= 0.001
    assert match.max() > 0.95 * len(time) / 4


@pytest.mark.parametrize(("suffix", "channels"), [(".mp4", 2), (".webm", 2), (".mkv", 4)])
def test_unusual_speakers(film, scene, suffix, channels):
    with av.open(copy(film("in.mov", scene(5), sound="pcm_s16be", layout="quad"), f"a{suffix}")) as container:
        assert next(container.decode(audio=0)).layout.nb_channels == channels


def test_corrupt_timestamp_in_the_sound_is_passed_over(film, scene):
    with av.open(film("in.mkv", scene(25), sound="pcm_s16le")) as source, av.open("leap.mkv", "w") as target:
        streams = [target.add_stream_from_template(stream) for stream in source.streams]
        packets = [packet for packet in source.demux() if packet.size]
        leap = av.Packet(bytes(960))
        leap.stream, leap.time_base, leap.pts, leap.dts = streams[1], Fraction(1), 10**6, 10**6
        for packet in packets:
            packet.stream = streams[packet.stream.index]
        target.mux([packet for packet in packets if packet.stream is streams[0]] + [leap])
    with av.open(copy("leap.mkv", "a.mkv", slice(1, None))) as container:
        assert container.duration / 1e6 == pytest.approx(24 / 25, abs=0.01)


def test_whole_sound_is_copied_untouched(film, scene):
    def packets(path):
        with av.open(path) as container:
            return [(packet.pts, bytes(packet)) for packet in container.demux(audio=0)]

    assert packets(copy(film("in.mp4", scene(10), sound="aac"), "a.mp4")) == packets("in.mp4")


@pytest.mark.parametrize("suffix", [".mkv", ".webm", ".avi"])
@pytest.mark.parametrize(("encoding", "title"), [("utf-8", "Caméra"), ("latin-1", "Cam\ufffdra")])
def test_title_of_the_sound_is_written_as_utf8(film, scene, suffix, encoding, title):
    source = film("in.mkv", scene(5), sound="aac", title="Caméra".encode(encoding))
    with av.open(copy(source, f"a{suffix}")) as container:
        assert container.streams.audio[0].metadata["title"] == title


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("name", "sound"), [("in.mkv", "aac"), ("in.mov", "aac"), ("in.avi", "pcm_s16le")])
@pytest.mark.parametrize("frames", [slice(None), slice(2, 8)])
def test_tags_that_are_not_utf8_change_neither_picture_nor_sound(film, scene, suffix, name, sound, frames):
    def packets(title):
        source = film(name, scene(10, 16, 16), "mpeg4", sound=sound, title=title)
        assert title in Path(source).read_bytes()
        with av.open(copy(source, f"a{suffix}", frames, **lossless)) as container:
            return [(each.stream.type, each.pts, bytes(each)) for each in container.demux() if each.size]

    lossless = {"crf": 0} if suffix == ".mp4" else {}  # lossy H.264 varies from run to run
    expected = packets(b"Camera")
    assert {kind for kind, *_ in expected} == {"video", "audio"}
    assert packets("Caméra".encode("latin-1")) == expected


@pytest.mark.parametrize("output", ["a.mp4", "out/"])
@pytest.mark.parametrize("existing", [False, True])
def test_interrupted_writer_changes_nothing(scene, output, existing):
    def interrupted():
        with open_writer(output, scene(1)[0]) as writer:
            writer.write(scene(1)[0])
            raise KeyboardInterrupt

    if existing:
        write(output, scene(3))
    before = listing()
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert listing() == before
    assert is_written(output) == existing
    assert not existing or len(open_clip(output)) == 3


def run_python(code):
    prelude = "import os, numpy as np\nfrom turbulence import media\n"
    prelude += "frame = np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)\n"
    return subprocess.run([sys.executable, "-c", prelude + code], capture_output=True, text=True, check=False)


def test_killed_writers_leave_no_output_and_the_next_clears_up(scene):
    code = "with media.open_writer('a.mkv', frame) as a, media.open_writer('out/', frame) as b:\n"
    assert run_python(code + " a.write(frame); b.write(frame); os._exit(9)").returncode == 9
    assert len(list(Path().glob(".*.part"))) == len(list(Path().iterdir())) == 2
    write("a.mkv", scene(1))
    write("out/", scene(1))
    assert listing() == ["a.mkv", "out", "out/000000.png"]


def test_disk_that_fills_up():
    code = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
for output, count in ("a.mkv", 20), ("a.mp4", 8), ("out/", 2):
    try:
        with media.open_writer(output, frame) as writer:
            for index in range(count):
                writer.write(frame * (2 * index + 1))
    except ValueError as error:
        print(type(error).__name__, error)
"""
    result = run_python(code)
    lines = [f"InputError {name} can't be written: {os.strerror(errno.EFBIG)}." for name in ("a.mkv", "a.mp4", "out/")]
    assert (result.stdout.splitlines(), result.stderr) == (lines, "")
    assert listing() == []


def test_callers_errors_are_not_blamed_on_the_output(scene):
    with pytest.raises(FileNotFoundError), open_writer("a.mkv", scene(1)[0]):
        Path("weights").read_bytes()


def test_folder_loses_its_old_frames_and_nothing_else(noise):
    write("out/", noise(3, 8, 8, dtype=np.float32))
    write("out/", noise(4, 8, 8))
    for name in ("notes.txt", "cover.png", "000001.png.bak"):
        Path("out", name).write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        check_outputs(["out/"], [], overwrite=False)
    check_outputs(["out/"], [], overwrite=True)
    write("out/", noise(2, 8, 8))
    assert [Path(name).name for name in listing()[1:]] == [
        "000000.png",
        "000001.png",
        "000001.png.bak",
        "cover.png",
        "notes.txt",
    ]


def test_folder_never_replaces_its_input(noise):
    write("in/", noise(2, 8, 8))
    Path("link").symlink_to("in")
    for inputs in ([Path("in")], [Path("in/000001.png")], [Path("link/000000.png")]):
        with pytest.raises(InputError, match="holds the input's frames"):
            check_outputs(["link/"], inputs, overwrite=True)
    with pytest.raises(InputError, match="can't be written"):
        check_outputs(["in/000000.png/"], [], overwrite=True)
    Path("empty").mkdir()
    check_outputs(["empty/", "in/restored/"], [Path("in")], overwrite=False)


@pytest.mark.parametrize(
    ("source", "output"), [("in", "in/"), ("in", "in/000001.png"), ("in", "in/new.png"), ("a.mkv", "link.mkv")]
)
def test_a_source_is_never_written_over(noise, source, output):
    frames = noise(3, 8, 8)
    write("in/", frames)
    Path("link.mkv").symlink_to(write("a.mkv", frames))
    save = write_still if output.endswith(".png") else lambda name, frame, source: write(name, [frame], source=source)
    with pytest.raises(InputError, match="input"):
        save(output, frames[0], source=open_clip(source))
    assert_array_equal(list(open_clip(source)), frames)


@pytest.fixture
def dated(scene):
    """A clip with pixels twice as wide as they are high."""
    with av.open("in.mp4", "w") as container:
        container.metadata.update(creation_time="2020-01-02T03:04:05Z", location="+48.8+002.3/")
        stream = container.add_stream("libx264", 25, width=64, height=48)
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        for frame in [*map(av.VideoFrame.from_ndarray, scene(2)), None]:
            container.mux(stream.encode(frame))
    return open_clip("in.mp4")


@pytest.mark.parametrize("output", [*(f"a{suffix}" for suffix in SUFFIXES), "out/", "a.png", "a.jpg", "a.tif"])
def test_creation_time_and_aspect_are_kept_and_location_is_not(dated, output):
    if output.endswith((".png", ".jpg", ".tif")):
        write_still(output, dated.first(), source=dated)
    else:
        copy("in.mp4", output)
    playback = open_clip(output).playback(slice(None))
    assert (playback.created.replace(tzinfo=None), playback.aspect) == (datetime(2020, 1, 2, 3, 4, 5), 2)
    assert not any(b"+48.8" in path.read_bytes() for path in Path().glob("a.*"))


@pytest.mark.parametrize(
    ("name", "key"), [("a.png", "aspect"), ("a.jpg", "dpi"), ("a.bmp", "dpi"), ("a.tif", "resolution")]
)
def test_wide_pixels_are_half_as_dense_across(dated, name, key):
    write_still(name, dated.first(), source=dated)
    across, down = Image.open(name).info[key]
    assert down / across == pytest.approx(2, rel=1e-3)


@pytest.mark.parametrize("frames", [slice(None), slice(1, None)], ids=["copied", "encoded"])
@pytest.mark.parametrize(("name", "ruined"), [("in.mp4", 0), ("in.mp4", 24), ("in.mkv", 24), ("in.ts", 0)])
def test_damaged_sound_is_told(film, scene, name, ruined, frames):
    data = Path(film(name, scene(25, 16, 16), sound="aac")).read_bytes()
    with av.open(name) as container:
        for packet in list(container.demux(audio=0))[10 : 10 + ruined]:
            data = data.replace(bytes(packet), b"\xff" * packet.size)
    Path(name).write_bytes(data)
    clip = open_clip(name)
    with open_writer("a.mp4", clip.first(), source=clip, frames=frames) as writer:
        writer.write(clip.first())
    told = [remark.split(f" s of sound track 1 of {name} is damaged")[0] for remark in writer.remarks]
    assert list(map(float, told)) == [pytest.approx(ruined * 1024 / 48000, abs=0.02)] * bool(ruined)


def test_hevc_is_refused_at_widths_where_its_encoder_corrupts_memory(tmp_path):
    path, frame = tmp_path / "narrow.mp4", np.zeros((128, 48, 3), np.uint8)
    with pytest.raises(InputError, match="over 48 pixels wide, got 48"), open_writer(path, frame, codec="hevc"):
        pytest.fail("entered")
