"""Frames through a real encoder and back, in memory."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_ENCODERS: dict[str, tuple[str, dict[str, str]]] = {
    "h264": ("libx264", {"x264-params": "cpu-independent=1"}),  # or the same frames may come out differently
    "hevc": ("libx265", {"x265-params": "log-level=none:pools=none"}),
}
_SMALLEST = 80  # pixels; x265 writes past its buffers in frames up to 48 wide, and is not repeatable up to 64
Levels = NDArray[np.uint8]  # (H, W, C)


def _through_jpeg(frame: Levels, quality: float) -> Levels:
    import cv2

    packed = cv2.imencode(".jpg", frame[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, round(quality)])[1]
    return np.atleast_3d(np.asarray(cv2.imdecode(packed, cv2.IMREAD_UNCHANGED)))[..., ::-1]


def _through_video(frames: Iterator[Levels], codec: str, crf: float) -> Iterator[Levels]:
    import av

    first = next(frames)
    height, width, channels = first.shape
    below, beside = (max(side % 2, _SMALLEST - side) for side in (height, width))  # chroma is halved
    name, options = _ENCODERS[codec]
    encoder, decoder = av.CodecContext.create(name, "w"), av.CodecContext.create(codec, "r")
    assert isinstance(encoder, av.VideoCodecContext)
    assert isinstance(decoder, av.VideoCodecContext)
    encoder.height, encoder.width = height + below, width + beside
    encoder.pix_fmt, encoder.time_base, encoder.framerate = "yuv420p", Fraction(1, 25), Fraction(25)
    encoder.thread_count = decoder.thread_count = 1  # the result would depend on it
    encoder.options = {"crf": f"{crf:g}", "preset": "faster", **options}
    layout = "rgb24" if channels == 3 else "gray"

    def packets() -> Iterator["av.Packet[Any] | None"]:
        for number, frame in enumerate(chain([first], frames)):
            padded = np.pad(frame, ((0, below), (0, beside), (0, 0)), "edge")
            picture = av.VideoFrame.from_ndarray(padded if channels == 3 else padded[..., 0], layout)
            picture.pts = number
            yield from encoder.encode(picture)
        yield from (*encoder.encode(None), None)

    for packet in packets():
        for picture in decoder.decode(packet):
            yield np.atleast_3d(np.asarray(picture.to_ndarray(format=layout), np.uint8))[:height, :width]


def compress_stream(frames: Iterable[Tensor], codec: str, quality: float | None) -> Iterator[Tensor]:
    """(C, H, W) frames in [0, 1] as bytes on the CPU, after "jpeg" at that quality, or "h264" or "hevc" at that CRF.

    A video codec reads a few dozen frames ahead.
    """
    levels = ((255 * frame).round_().byte().permute(1, 2, 0).contiguous().cpu().numpy() for frame in frames)
    if codec == "jpeg":
        decoded: Iterator[Levels] = (_through_jpeg(frame, 85 if quality is None else quality) for frame in levels)
    else:
        decoded = _through_video(levels, codec, 23 if quality is None else quality)
    return (torch.from_numpy(frame.transpose(2, 0, 1).copy()) for frame in decoded)


def compress(frames: Tensor, codec: str, quality: float | None) -> Tensor:
    """`compress_stream` from (T, C, H, W) floats to the same."""
    return torch.stack(list(compress_stream(frames, codec, quality))).to(frames) / 255
