"""Turbulent footage of many kinds, with its truth, to train and to tune on.

Real footage strays from the textbook, so most of these do. Tilt doesn't match the blur, exposures are long, cameras
shake, sharpen and compress, and hot air or water close to the lens smears the picture without diffracting it.
"""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from torch import Tensor

from training.scenes import log_uniform
from training.screens import through_screens
from turbkern import warp
from turbulence.optics.fields import ZernikeFields
from turbulence.optics.model import Blur, tilt_then_blur
from turbulence.optics.parameters import Optics
from turbulence.optics.resampling import displace
from turbulence.optics.zernike import TILT_MODES
from turbulence.signal.filters import smooth
from turbulence.signal.spectra import Canvas
from turbulence.simulation import Air

MARGIN = 12  # cut off, so that light and motion cross the frames' borders
RAYS, BLOBS = 10, 6
# The kinds of air, and their shares.
KINDS = {"textbook": 0.14, "screens": 0.18, "grainy": 0.15, "loose": 0.16, "rays": 0.14, "long": 0.12, "blobs": 0.11}
CPU = torch.device("cpu")


@dataclass(frozen=True)
class SimulatedFootage:
    frames: Tensor  # (T, C, H, W)
    truth: Tensor  # (T or 1, C, H, W)
    tilt: Tensor  # (T, 2, h, w), on the grid that the scene was drawn on
    optics: tuple[float, float] | None  # D/r0 and sampling
    kind: str
    noiseless: Tensor  # the first two frames, with no noise or codec
    encoded: bool = False  # whether light was blurred before a gamma encoded it
    overlay: Tensor | None = None  # (1, 1, H, W): 1 on a caption


def sharpen(pictures: Tensor, amount: float, radius: float) -> Tensor:
    return pictures + amount * (pictures - smooth(pictures, radius))


class Shoot:
    """One random draw of the conditions under which a (T or 1, C, H, W) scene is filmed."""

    def __init__(self, random: np.random.Generator, scene: Tensor, count: int) -> None:
        self.random, self.scene, self.count, self.size = random, scene, count, (scene.shape[2], scene.shape[3])
        self.generator = torch.Generator().manual_seed(int(random.integers(2**62)))
        # How much of the air one frame passes to the next, and whether it changes smoothly, as in a steady wind.
        self.memory = (1 - log_uniform(random, 0.02, 0.8)) * self.sometimes(0.25 if len(scene) == 1 else 0.6)
        self.smoothly = self.sometimes(0.4)

    def lasting(self, noise: Tensor) -> Tensor:
        """White noise, made to change from frame to frame as the air does."""
        lag = torch.arange(self.count, dtype=torch.float64)
        lag = (lag[:, None] - lag).abs()
        correlation = self.memory**lag * (1 + self.smoothly * lag * (1 - self.memory**2) / (1 + self.memory**2))
        return torch.tensordot(torch.linalg.cholesky(correlation).float(), noise, dims=1) if self.memory else noise

    def noise(self, *shape: int) -> Tensor:
        return self.lasting(torch.randn(self.count, *shape, generator=self.generator))

    def sometimes(self, chance: float) -> bool:
        return self.random.random() < chance

    def ripples(self, sigma: float, rms: float) -> Tensor:
        """A flow for every frame that is smooth over `sigma` pixels."""
        reach = math.ceil(sigma)
        field = smooth(self.noise(2, *(side + 2 * reach for side in self.size)), sigma)[..., reach:-reach, reach:-reach]
        return field * (rms / field.std())

    def rough_tilt(self, rms: float) -> Tensor:
        """Tilt of that strength on a scale of its own."""
        if self.sometimes(0.4):
            return self.ripples(min(max(rms / log_uniform(self.random, 0.03, 0.35), 2), 25), rms)
        fields = ZernikeFields(Optics(1, 1, max(log_uniform(self.random, 3, 60), 2 * rms)), TILT_MODES, self.size, CPU)
        tilt = fields.at_nodes(self.lasting(fields.noise(self.count, self.generator)), 1)
        return (tilt - self.random.random() * tilt.mean((2, 3), keepdim=True)) * (rms / tilt.std())

    def air(self, optics: Optics, halo: bool = False) -> tuple[Tensor, Blur]:
        """Tilts and blurs. Most simulators leave the halo out."""
        air = Air(optics, self.size, CPU)
        noise = self.lasting(ZernikeFields(optics, TILT_MODES, self.size, CPU).noise(self.count, self.generator))
        blur = air.blur(air.coefficients(noise))
        return air.tilt(noise), blur if halo else replace(blur, halo=None)

    def expose(self, blur: Blur, most: float, least: float = 0) -> Blur:
        """A long exposure averages the speckle. A negative one exaggerates it."""
        mean = blur.weights.mean((0, 2, 3), keepdim=True)
        return replace(blur, weights=torch.lerp(blur.weights, mean, self.random.uniform(least, most)))

    def taper(self, blur: Blur) -> Blur:
        """Less fine turbulence than Kolmogorov's leaves less halo."""
        axis = torch.linspace(-1, 1, blur.basis.shape[-1]) / self.random.uniform(0.3, 0.9)
        return replace(blur, basis=blur.basis * torch.exp(-(axis[:, None] ** 2 + axis**2)))

    def through_air(self, optics: Optics, loosely: bool) -> tuple[Tensor, Tensor]:
        """Frames and their tilts."""
        random = self.random
        tilt, blur = self.air(optics, halo=self.sometimes(0.4))
        if not loosely:
            return tilt_then_blur(self.scene, tilt, blur), tilt
        if self.sometimes(0.7):
            tilt = self.rough_tilt(min(optics.tilt_rms * log_uniform(random, 0.35, 1.8), 5))
        if self.sometimes(0.5):
            blur = self.expose(blur, 0.85)
        if self.sometimes(0.5):
            blur = self.taper(blur)
        frames = tilt_then_blur(self.scene, tilt, blur)
        if self.sometimes(0.5):  # air close to the scene moves every pixel its own way
            frames = displace(
                frames, self.ripples(log_uniform(random, 0.2, 1.5), random.uniform(0.05, 0.4) * tilt.std().item())
            )
        return frames, tilt

    def by_screens(self, optics: Optics) -> tuple[Tensor, Tensor]:
        tilt, blur = through_screens(self.random, optics.d_over_r0, optics, self.size, self.noise)
        return tilt_then_blur(self.scene, tilt, blur, scatter=self.sometimes(0.3)), tilt

    def blur_first(self, optics: Optics) -> tuple[Tensor, Tensor]:
        """As many simulators do it: the blurred picture is resampled, by a tilt that is rough down to the pixel."""
        random = self.random
        tilt, blur = self.air(optics)
        blur = self.expose(blur, 0.5, -0.5) if self.sometimes(0.6) else blur
        blurred = tilt_then_blur(self.scene, torch.zeros_like(tilt), self.taper(blur) if self.sometimes(0.6) else blur)
        rms = min(optics.tilt_rms * log_uniform(random, 0.4, 1.4), 5)
        tilt = self.rough_tilt(rms)
        grain = self.ripples(log_uniform(random, 0.2, 0.8), rms * random.uniform(0.05, 0.45))
        return warp(blurred, tilt + grain, mode="bilinear"), tilt

    def by_rays(self, rms: float | None = None) -> tuple[Tensor, Tensor]:
        """Each part of the aperture, and each moment of the exposure, sees the scene bent in its own way."""
        random = self.random
        rms = rms or log_uniform(random, 0.4, 5) * self.sometimes(0.84)
        tilt = self.rough_tilt(rms)
        if self.sometimes(0.15):
            return displace(self.scene, tilt), tilt
        strength = torch.exp(random.uniform(0, 0.6) * torch.randn(self.count, 1, 1, 1, generator=self.generator))
        smear = min(rms * log_uniform(random, 0.15, 1.5), 2.5)
        along, across = (self.rough_tilt(smear * share) * strength for share in (1, random.random()))
        ranks = torch.arange(RAYS) + 0.5
        rays = torch.polar(2 * (ranks / RAYS).sqrt(), 2.4 * ranks)
        mosaic = (warp(self.scene, tilt + ray.real * along + ray.imag * across) for ray in rays - rays.mean())
        return sum(mosaic) / RAYS, tilt

    def by_long_exposure(self) -> tuple[Tensor, Tensor]:
        """The speckle has averaged out, so the blur hardly changes, and what tilt is left is slow."""
        random = self.random
        tilt, canvas = self.rough_tilt(log_uniform(random, 0.25, 2.5)), Canvas(self.size, CPU)
        width = canvas.frequency * log_uniform(random, 2, 13)
        gain = torch.exp(-(width ** random.uniform(1.4, 2.4)))
        gain = gain * torch.sinc(width * random.uniform(0.3, 0.8) * self.sometimes(0.3))  # a little out of focus
        moved = canvas.extend(displace(self.scene, tilt))
        milder, stronger = (canvas.crop(canvas.filter(moved, gain.sign() * gain.abs() ** p)) for p in (0.7, 1.3))
        share = self.ripples(log_uniform(random, 6, 25), log_uniform(random, 0.02, 0.4))[:, :1]
        return milder.lerp(stronger, 0.5 + share), tilt

    def by_blobs(self) -> tuple[Tensor, Tensor]:
        """Compact PSFs with no halo, as measured ones are once they are cropped. Each place blends a few of them."""
        random, canvas = self.random, Canvas(self.size, CPU)
        width, unlike = log_uniform(random, 0.6, 2.4), random.uniform(0.05, 0.35)
        shapes = torch.from_numpy(width * (np.eye(2) + random.normal(0, unlike, (BLOBS, 2, 2)))).float()
        offsets = torch.from_numpy(random.normal(0, width * unlike, (BLOBS, 2))).float()
        fy, fx = torch.fft.fftfreq(canvas.shape[0]), torch.fft.rfftfreq(canvas.shape[1])
        waves = 2 * math.pi * torch.stack(torch.meshgrid(fx, fy, indexing="xy"))
        falls = torch.tensordot(shapes, waves, dims=1).norm(dim=1) ** random.uniform(1.7, 2.4) / 2
        gains = torch.exp(torch.complex(-falls, torch.tensordot(offsets, waves, dims=1)))
        reach, keenness = log_uniform(random, 6, 30), log_uniform(random, 0.5, 3)
        shares = torch.cat([self.ripples(reach, keenness) for _ in range(BLOBS // 2)], 1).softmax(1)
        tilt, scene = self.rough_tilt(width * log_uniform(random, 0.15, 1.2)), canvas.extend(self.scene)
        blurred = sum(shares[:, [k]] * canvas.crop(canvas.filter(scene, gains[k])) for k in range(BLOBS))
        return displace(blurred, tilt), tilt + torch.einsum("tkhw,ki->tihw", shares, offsets)

    def record(self, frames: Tensor, processed: bool) -> Tensor:
        """Noise, 8 bits and perhaps JPEG."""
        level = log_uniform(self.random, 0.001, 0.025) * self.sometimes(0.85)
        noise = level * torch.randn(frames.shape, generator=self.generator)
        if processed and self.sometimes(0.6):
            noise = smooth(noise, self.random.uniform(0.4, 1))
        levels = ((frames + noise).clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1).contiguous().numpy()
        if processed and self.sometimes(0.4):
            quality = [cv2.IMWRITE_JPEG_QUALITY, int(self.random.integers(55, 98))]
            for frame in levels:
                frame[:] = np.atleast_3d(cv2.imdecode(cv2.imencode(".jpg", frame, quality)[1], cv2.IMREAD_UNCHANGED))
        return torch.from_numpy(levels).permute(0, 3, 1, 2) / 255


def draw_footage(random: np.random.Generator, scene: Tensor, count: int, kind: str | None = None) -> SimulatedFootage:
    """`count` frames of a (T or 1, C, H, W) scene, less `MARGIN` on every side."""
    kind = kind or str(random.choice(list(KINDS), p=list(KINDS.values())))
    if kind == "rays" or random.random() < 0.25:  # simulators are run on soft photographs, too
        scene = smooth(scene, log_uniform(random, 0.35, 1.2 if kind == "rays" else 0.9))
    shoot, optics = Shoot(random, scene, count), None
    if kind == "rays":
        frames, tilt = shoot.by_rays()
    elif kind == "long":
        frames, tilt = shoot.by_long_exposure()
    elif kind == "blobs":
        frames, tilt = shoot.by_blobs()
    else:
        optics = Optics(0.3 + 5.2 * random.beta(1.4, 2), log_uniform(random, 0.8, 5), log_uniform(random, 20, 250))
        if kind == "screens":
            frames, tilt = shoot.by_screens(optics)
        elif kind == "grainy":
            frames, tilt = shoot.blur_first(optics)
        else:
            frames, tilt = shoot.through_air(optics, loosely=kind == "loose")

    strays = kind not in ("textbook", "screens")
    if strays and shoot.sometimes(0.35):  # air next to the lens moves the whole frame, as a shake does
        most = min(2.5 * tilt.std().item() + 0.2, 3) if len(scene) > 1 else 3
        shake = shoot.noise(2, 1, 1)
        shake = (shake * torch.from_numpy(random.uniform(0, most, (2, 1, 1))).float()).expand_as(tilt)
        frames, tilt = displace(frames, shake), shake + displace(tilt, shake)
    if strays and shoot.sometimes(0.25):  # scintillation, or light that flickers
        frames = frames * (1 + shoot.ripples(log_uniform(random, 4, 25), log_uniform(random, 0.003, 0.03))[:, :1])
    processed = shoot.sometimes({"textbook": 0, "loose": 0.3, "rays": 0.7, "long": 0.25}.get(kind, 0))
    if processed and shoot.sometimes(0.6):
        amount, radius = random.uniform(0, 2), log_uniform(random, 0.7, 2)
        frames = sharpen(frames, amount, radius)
        if kind == "rays":
            scene = sharpen(scene, amount, radius).clamp(0, 1)

    inner = (..., slice(MARGIN, -MARGIN), slice(MARGIN, -MARGIN))
    recorded, known = shoot.record(frames[inner], processed), optics and (optics.d_over_r0, optics.sampling)
    return SimulatedFootage(recorded, scene[inner], tilt[inner], known, kind, frames[:2][inner].clamp(0, 1))
