"""Frames through a real encoder and back, in memory."""

from fractions import Fraction

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_ENCODERS: dict[str, tuple[str, dict[str, str]]] = {
    "h264": ("libx264", {}),
    "hevc": ("libx265", {"x265-params": "log-level=none:pools=none"}),
}
_SMALLEST = 64  # pixels; x265 writes past its buffers in frames up to 48 wide


def _through_jpeg(frames: NDArray[np.uint8], quality: float) -> list[NDArray[np.uint8]]:
    import cv2

    packed = (cv2.imencode(".jpg", frame[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, round(quality)])[1] for frame in frames)
    return [np.atleast_3d(np.asarray(cv2.imdecode(one, cv2.IMREAD_UNCHANGED)))[..., ::-1] for one in packed]


def _through_video(frames: NDArray[np.uint8], codec: str, crf: float) -> list[NDArray[np.uint8]]:
    import av

    _, height, width, channels = frames.shape
    below, beside = (max(side % 2, _SMALLEST - side) for side in (height, width))  # chroma is halved
    frames = np.pad(frames, ((0, 0), (0, below), (0, beside), (0, 0)), "edge")
    name, options = _ENCODERS[codec]
    encoder, decoder = av.CodecContext.create(name, "w"), av.CodecContext.create(codec, "r")
    assert isinstance(encoder, av.VideoCodecContext)
    assert isinstance(decoder, av.VideoCodecContext)
    encoder.height, encoder.width = frames.shape[1:3]
    encoder.pix_fmt, encoder.time_base, encoder.framerate = "yuv420p", Fraction(1, 25), Fraction(25)
    encoder.thread_count = decoder.thread_count = 1  # the result would depend on it
    encoder.options = {"crf": f"{crf:g}", "preset": "faster", **options}
    layout, packets = "rgb24" if channels == 3 else "gray", []
    for number, frame in enumerate(frames):
        picture = av.VideoFrame.from_ndarray(frame if channels == 3 else frame[..., 0], layout)
        picture.pts = number
        packets += encoder.encode(picture)
    decoded = [picture for packet in (*packets, *encoder.encode(None), None) for picture in decoder.decode(packet)]
    return [
        np.atleast_3d(np.asarray(picture.to_ndarray(format=layout), np.uint8))[:height, :width] for picture in decoded
    ]


def compress(frames: Tensor, codec: str, quality: float | None) -> Tensor:
    """(T, C, H, W) frames in [0, 1], after "jpeg" at that quality, or "h264" or "hevc" at that CRF."""
    levels = (255 * frames).round_().byte().permute(0, 2, 3, 1).contiguous().cpu().numpy()
    if codec == "jpeg":
        decoded = _through_jpeg(levels, 85 if quality is None else quality)
    else:
        decoded = _through_video(levels, codec, 23 if quality is None else quality)
    return torch.from_numpy(np.stack(decoded)).permute(0, 3, 1, 2).contiguous().to(frames) / 255
