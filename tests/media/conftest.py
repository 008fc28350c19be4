import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from turbulence.errors import InputError
from turbulence.media import open_clip


@pytest.fixture
def noise():
    """Makes pixels that use every bit of their dtype."""
    rng = np.random.default_rng(0)

    def make(*shape, dtype=np.uint8):
        if np.dtype(dtype).kind == "f":
            return rng.normal(300, 50, shape).astype(dtype)
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    return make


@pytest.fixture
def scene():
    """Makes frames of smooth colours that move, for lossy codecs."""

    def make(count, height=48, width=64, dtype=np.uint8):
        t, y, x = np.mgrid[:count, :height, :width]
        frames = 0.5 + 0.3 * np.stack(
            [np.sin((x + 3 * t) / 13), np.cos((y - 2 * t) / 15), np.sin((x + y + t) / 17)], -1
        )
        return np.rint(frames * np.iinfo(dtype).max).astype(dtype)

    return make


@pytest.fixture
def mutations(capfd):
    """Reads a file with a few of its first bytes changed, or cut, many times. Each must give frames or a refusal."""

    def run(path, header_length, count):
        rng, whole, outcomes = np.random.default_rng(0), np.fromfile(path, np.uint8), set()
        for trial in range(count):
            mutated = whole[: rng.integers(1, len(whole)) if trial % 4 == 0 else None].copy()
            places = rng.integers(min(header_length, len(mutated)), size=rng.integers(1, 4))
            mutated[places] = rng.choice([*range(4), 127, 128, 255, *b"0199-( ", rng.integers(256)], len(places))
            mutated.tofile(path)
            try:
                clip = open_clip(path)
                assert len(list(clip)) == len(clip) > 0
                assert clip.playback(slice(None)).time(1) > 0
                outcomes.add("read")
            except InputError as error:
                outcomes.add(len(str(error).splitlines()))
        assert outcomes == {"read", 1}
        assert capfd.readouterr() == ("", "")

    return run


@pytest.fixture
def save_ser():
    def save(path, frames, colour=None, order=0, bits=None, count=None, stamps=None):
        height, width = frames.shape[1:3]
        colour = (100 if frames.ndim == 4 else 0) if colour is None else colour
        fields = colour, order, width, height, bits or 8 * frames.itemsize, len(frames) if count is None else count
        trailer = b"" if stamps is None else np.array(stamps, "<i8").tobytes()
        path.write_bytes(struct.pack("<14s4x6i136x", b"LUCAM-RECORDER", *fields) + frames.tobytes() + trailer)
        return path

    return save


@pytest.fixture
def film():
    """Encodes RGB frames as a camera would. With `sound`, a tone that rises by 400 Hz each second goes with them.

    `title` is the bytes that name the file and each of its tracks.
    """

    def encode(
        path,
        frames,
        codec="libx264",
        options=None,
        stamps=None,
        sound=None,
        muxing=None,
        layout="mono",
        title=None,
        **fields,
    ):
        tick = Fraction(1, 25 if stamps is None else 1000)
        with av.open(path, "w", options=muxing) as container:
            stream = container.add_stream(codec, 25, options, time_base=tick)
            context = stream.codec_context
            context.height, context.width = frames.shape[1:3]
            stream.set_display_rotation(fields.pop("rotation", 0))
            for name, value in fields.items():
                setattr(context, name, value)
            track = sound and container.add_stream(sound, 48000, layout=layout)
            for tagged in (container, *container.streams) if title else ():
                tagged.metadata["title"] = title.decode(errors="surrogateescape")
            if sound:
                time = np.arange(len(frames) * 1920) / 48000
                tone = np.sin(2 * np.pi * (300 * time + 200 * time**2))[None].astype(np.float32) / 2
                samples = av.AudioFrame.from_ndarray(tone, "flt", "mono")
                samples.sample_rate, samples.pts = 48000, 0
                container.mux([*track.encode(samples), *track.encode()])
            for stamp, array in zip(stamps or range(len(frames)), frames, strict=True):
                frame = av.VideoFrame.from_ndarray(array, "rgb24").reformat(
                    format=context.pix_fmt,
                    dst_colorspace="itu709" if context.colorspace == 1 else None,
                    dst_color_range=context.color_range or None,
                )
                frame.pts, frame.time_base = stamp, tick
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        return path

    return encode


@pytest.fixture
def refusal(capfd):
    """Reads footage that must be refused, in one line and with nothing printed, and gives that line."""

    def read(*paths, frames=slice(None)):
        with pytest.raises(InputError) as error:
            list(open_clip(*paths).select(frames))
        assert capfd.readouterr() == ("", "")
        (line,) = str(error.value).splitlines()
        return line

    return read
