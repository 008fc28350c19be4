"""What a camera does to the light that has crossed the air: lens, sensor, tone curve, processing and codec."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from turbulence.errors import InputError
from turbulence.media.bayer import demosaic
from turbulence.signal.filters import smooth
from turbulence.signal.gamma import from_light
from turbulence.signal.resizing import resize
from turbulence.simulation.codecs import compress


@dataclass(frozen=True, kw_only=True)
class Camera:
    """The steps run in the order of the fields. Each default leaves its step out."""

    lens: float = 0.0
    """The standard deviation, in pixels, of a Gaussian blur."""
    read_noise: float = 0.0
    """The sensor's standard deviation in the dark, as a share of white."""
    shot_noise: float = 0.0
    """What the light's own noise is at white."""
    bayer: Literal["RGGB", "GRBG", "GBRG", "BGGR"] | None = None
    """The mosaic that colour is sampled through, and then interpolated from."""
    gamma: float = 1.0
    """2.4 is sRGB's curve."""
    denoise: float = 0.0
    """Fine detail fainter than this share of white is smoothed away."""
    sharpen: float = 0.0
    """The amount of an unsharp mask."""
    sharpen_radius: float = 1.0
    resize: float = 1.0
    """The recorded frames' size, relative to the sensor's."""
    codec: Literal["h264", "hevc", "jpeg"] | None = None
    quality: float | None = None
    """The CRF of H.264 or HEVC, 23 if not given; or JPEG's quality, 85."""

    def develop(self, light: Tensor, generator: torch.Generator) -> Tensor:
        """(T, C, H, W) light, with 1 as white -> the frames that go to the codec, in [0, 1]."""
        light = smooth(light, self.lens) if self.lens else light
        mosaic = self.bayer if light.shape[1] == 3 else None
        samples = _sample(light, mosaic) if mosaic else light
        if self.read_noise or self.shot_noise:
            spread = samples.detach().clamp(min=0).mul_(self.shot_noise**2).add_(self.read_noise**2).sqrt_()
            samples = samples.addcmul(spread, torch.randn(samples.shape, generator=generator).to(samples))
        samples = samples.clamp(0, 1)
        if mosaic:
            colours = [torch.from_numpy(demosaic(frame, mosaic)) for frame in samples[:, 0].cpu().numpy()]
            samples = torch.stack(colours).permute(0, 3, 1, 2).contiguous().to(light)
        frames = samples if self.gamma == 1 else from_light(samples, self.gamma)
        if self.denoise:
            detail = frames - smooth(frames, 1.2)
            frames = frames - detail / (1 + smooth(detail.square(), 1) / self.denoise**2)
        if self.sharpen:
            frames = frames.lerp(smooth(frames, self.sharpen_radius), -self.sharpen)
        return resize(frames, self.recorded_size(frames.shape[-2:])).clamp(0, 1)

    def recorded_size(self, size: Sequence[int]) -> tuple[int, int]:
        """The height and width of the frames, for a sensor of that size."""
        return round(self.resize * size[0]), round(self.resize * size[1])

    def check_light(self, light: Tensor) -> None:
        """Refuse (..., C, H, W) pictures that these steps can't take."""
        channels, height, width = light.shape[-3:]
        if self.bayer and (channels != 3 or min(height, width) < 2):
            raise InputError(
                f"bayer needs RGB pictures of at least 2 x 2, got {channels} x {height} x {width} (C x H x W)"
            )
        if self.codec and channels not in (1, 3):
            raise InputError(f"codec needs grey or RGB pictures, got {channels} channels")
        if min(self.recorded_size((height, width))) < 1:
            raise InputError(f"resize {self.resize:g} leaves nothing of pictures of {width} x {height}")
        if (self.bayer or self.codec) and light.requires_grad and torch.is_grad_enabled():
            raise InputError(
                f"no gradient flows back through {'bayer' if self.bayer else 'codec'}: detach the pictures"
            )

    def store(self, frames: Tensor) -> Tensor:
        """Developed frames as the codec gives them back."""
        return frames if self.codec is None else compress(frames, self.codec, self.quality)


def _sample(light: Tensor, pattern: str) -> Tensor:
    samples = torch.empty_like(light[:, :1])
    for site, colour in enumerate(pattern):
        samples[:, 0, site // 2 :: 2, site % 2 :: 2] = light[:, "RGB".index(colour), site // 2 :: 2, site % 2 :: 2]
    return samples
