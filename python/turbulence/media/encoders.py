"""Which codec, pixel format and colour tags a video file gets."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from turbulence.errors import InputError, require_within
from turbulence.media.playback import BT709, RGB, UNSPECIFIED, Colour
from turbulence.media.yuv import LUMA_WEIGHTS

if TYPE_CHECKING:
    from av import Codec


@dataclass(frozen=True)
class Container:
    muxer: str
    video: str
    sound: str  # for sound that is cut, or that is not one of `copies`
    copies: tuple[str, ...]  # prefixes of codecs' names


_MP4 = Container("mp4", "libx264", "aac", ("aac", "mp3"))  # what every browser plays
CONTAINERS = {
    ".mp4": _MP4,
    ".m4v": _MP4,
    ".mov": Container("mov", "prores_ks", "pcm_s24le", ("aac", "mp3", "ac3", "alac", "pcm_s16", "pcm_s24")),
    ".mkv": Container("matroska", "ffv1", "flac", ("aac", "mp3", "ac3", "flac", "opus", "pcm_s16le", "pcm_s24le")),
    ".avi": Container("avi", "ffv1", "pcm_s16le", ()),
    ".webm": Container("webm", "libvpx-vp9", "libopus", ("opus", "vorbis")),
}

# (least, default, most). The defaults keep the fine detail that the restoration has won.
_CRF = {
    "libx264": (0, 16, 51),
    "libx264rgb": (0, 16, 51),
    "libx265": (0, 18, 51),
    "libvpx-vp9": (0, 18, 63),
    "libsvtav1": (1, 20, 63),
}
_OPTIONS = {
    "libx265": {"x265-params": "log-level=none"},
    "libvpx-vp9": {"cpu-used": "4", "row-mt": "1"},
    "ffv1": {"level": "3", "g": "1"},  # checksums, and every frame a key frame
}
# The MPEG family's default is 200 kbit/s, whatever the size.
_FINE_QUANTISER = {"qmin": "2", "qmax": "2"}
_QUANTISED = ("mpeg4", "mpeg2video", "mjpeg")
_EVEN_SIZES_ONLY = ("libx264", "libx265")  # where chroma is subsampled
_X265_OVERRUNS = 48  # pixels; in frames up to this wide, x265 writes past its buffers
# Pixel formats in order of preference, for 8 bits and for more.
_GREY = ("gray",), ("gray16le", "gray16be")
_RGB = ("bgr0", "gbrp", "bgr24", "rgb24"), ("gbrp16le", "rgb48be", "rgb48le")
_YUV = ("yuv420p", "yuv422p", "yuv444p"), ("yuv420p10le", "yuv422p10le", "yuv444p10le")
# These encoders take further formats, which files don't record rightly.
_SAFE_FORMATS = {"rawvideo": ["gray", "bgr24"], "magicyuv": ["gbrp"], "mjpeg": ["yuvj444p"]}


@dataclass(frozen=True)
class Encoder:
    name: str
    pixel_format: str
    options: dict[str, str]
    colour: Colour


def container_of(path: Path) -> Container:
    if path.suffix.lower() not in CONTAINERS:
        raise InputError(f"{path}: video is written as .mp4, .mov, .mkv, .avi or .webm, or to a folder ending in /.")
    return CONTAINERS[path.suffix.lower()]


def choose_encoder(path: Path, frame: np.ndarray, colour: Colour, name: str | None, crf: float | None) -> Encoder:
    """The encoder for frames like this one, from footage with these colour tags."""
    container = container_of(path)
    odd = any(side % 2 for side in frame.shape[:2])
    deep = frame.itemsize > 1 and not (name is None and container is _MP4)
    if name is None:
        name = container.video if crf is None or container.video in _CRF else "libx264"
        if odd and name == "libx264" and container is _MP4:
            name = "libvpx-vp9"  # H.264 has odd sizes only in 4:4:4, which few browsers play
    codec = _find(name)
    if codec.name == "libx265" and frame.shape[1] <= _X265_OVERRUNS:
        raise InputError(
            f"HEVC needs frames over {_X265_OVERRUNS} pixels wide, got {frame.shape[1]}. Use --codec h264."
        )
    # ProRes 4:2:2 loses the last column's colour at odd widths.
    full_chroma = frame.shape[1] % 2 > 0 if codec.name.startswith("prores") else odd and codec.name in _EVEN_SIZES_ONLY
    pixel_format = _pixel_format(codec, frame.ndim == 2, deep, full_chroma)
    options = _options(codec.name, crf) | {"chroma_sample_location": "left"}
    if codec.name.startswith("prores"):
        options["profile"] = "4" if full_chroma else "3"  # 4444, or 422 HQ
    return Encoder(codec.name, pixel_format, options, _tags(colour, codec.name, pixel_format))


def _find(name: str) -> "Codec":
    import av

    os.environ.setdefault("SVT_LOG", "1")  # the AV1 encoder has no option that keeps it from printing
    try:
        codec = av.Codec(name, "w")
    except ValueError:
        codec = None
    if codec is None or codec.type != "video":
        raise InputError(f"There is no video encoder {name!r}. Some that exist: h264, hevc, vp9, av1, prores, ffv1.")
    return codec


def _pixel_format(codec: "Codec", grey: bool, deep: bool, full_chroma: bool) -> str:
    """Lossless codecs get the frames as they are. The others get YUV, which players expect of them."""
    families: list[tuple[tuple[str, ...], ...]] = [_YUV, _RGB]
    if (codec.lossless and not codec.lossy) or codec.name in ("ffv1", "rawvideo"):
        families = [_GREY, _RGB, _YUV] if grey else [_RGB, _YUV]
    wanted = [name for depth in (deep, not deep) for family in families for name in family[depth]]
    wanted.append("yuvj444p")
    offered = _SAFE_FORMATS.get(codec.name) or [each.name for each in codec.video_formats or ()]
    for name in wanted:
        if name in offered and (not full_chroma or "444" in name):
            return name
    raise InputError(f"The {codec.name} encoder takes neither RGB nor YUV frames. Choose another --codec.")


def _options(name: str, crf: float | None) -> dict[str, str]:
    options = _FINE_QUANTISER if name in _QUANTISED else _OPTIONS.get(name, {})
    if name not in _CRF:
        if crf is not None:
            raise InputError(f"The {name} encoder has no --crf; h264, hevc, vp9 and av1 do.")
        return options
    least, default, most = _CRF[name]
    crf = default if crf is None else crf
    require_within(f"--crf for {name}", crf, least, most)
    return options | {"crf": f"{crf:g}"}


def _tags(colour: Colour, codec: str, pixel_format: str) -> Colour:
    if not pixel_format.startswith("yuv"):
        return replace(colour, matrix=RGB, full_range=True)
    if codec == "mjpeg":  # JPEG is full-range BT.601, and has no tag to say otherwise
        return replace(colour, matrix=UNSPECIFIED, full_range=True)
    if colour.matrix not in LUMA_WEIGHTS:
        primaries, transfer = (BT709 if tag == UNSPECIFIED else tag for tag in (colour.primaries, colour.transfer))
        colour = Colour(primaries, transfer, BT709)
    if codec in _CRF:
        return colour
    # ProRes and the older codecs have no full range, and most of the older ones no tag for the matrix.
    return replace(colour, full_range=False, matrix=colour.matrix if codec.startswith("prores") else UNSPECIFIED)
