"""What the air does to some frames, drawn once and applied as often as needed."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from turbkern import warp
from turbulence.errors import InputError
from turbulence.optics.model import Blur, tilt_then_blur
from turbulence.optics.resampling import displace, pixel_grid
from turbulence.optics.waves import Weather
from turbulence.optics.zernike import TILT_MODES
from turbulence.signal.gamma import to_light
from turbulence.simulation.air import Air
from turbulence.simulation.camera import Camera
from turbulence.simulation.settings import SimulationSettings
from turbulence.torch_state import plain_torch


@dataclass(frozen=True)
class Distortion:
    """Of T frames. Pictures are floats, (T or 1, C, H, W), on the distortion's device."""

    settings: SimulationSettings
    tilt: Tensor
    """(T, 2, H, W), dx then dy in pixels: before its blur, a frame shows at p the scene's point p + tilt(p)."""
    zernike: Tensor
    """(T, modes, h, w) in radians, at every `spacing`-th pixel. A mode that is switched off is 0."""
    modes: range
    """Noll's indices."""
    spacing: int
    blur: Blur | None
    noise_seeds: tuple[int, ...]
    instants: Callable[[], Iterator["Distortion"]] | None = None
    """Those of an exposure, which are made as they are needed. `tilt` and `zernike` are then their means."""

    def linear(self, pictures: Tensor) -> Tensor:
        """Tilt and blur, with no noise."""
        if self.instants:
            return (
                reduce(torch.add, (instant.linear(pictures) for instant in self.instants())) / self.settings.shutter[1]
            )
        with torch.autocast(pictures.device.type, enabled=False):
            if self.blur is None:
                return displace(pictures, self.tilt.to(pictures.dtype))
            weights, basis = self.blur.weights.to(pictures.dtype), self.blur.basis.to(pictures.dtype)
            blur = replace(self.blur, weights=weights, basis=basis)
            return tilt_then_blur(pictures, self.tilt.to(pictures.dtype), blur, self.settings.scatter)

    def __call__(self, pictures: Tensor) -> Tensor:
        frames, camera = self.uncompressed(pictures), self.settings.camera
        return camera.store(frames) if camera else frames

    def uncompressed(self, pictures: Tensor) -> Tensor:
        """Everything but the camera's codec, which takes all of a clip's frames together."""
        if camera := self.settings.camera:
            return self._developed(pictures, camera)
        frames = self.linear(pictures)
        if not self.settings.noise:
            return frames
        noise, generator = frames.new_empty(frames.shape), torch.Generator(frames.device)
        for each, seed in zip(noise, self.noise_seeds, strict=True):
            each.normal_(0, float(self.settings.noise), generator=generator.manual_seed(seed))
        return noise.add_(frames)

    def _developed(self, pictures: Tensor, camera: Camera) -> Tensor:
        camera.check_light(pictures)
        camera = replace(camera, read_noise=math.hypot(camera.read_noise, self.settings.noise))
        light = self.linear(pictures if camera.gamma == 1 else to_light(pictures, camera.gamma))
        generators = (torch.Generator().manual_seed(seed) for seed in self.noise_seeds)
        with torch.autocast(pictures.device.type, enabled=False):
            frames = [camera.develop(*pair) for pair in zip(light.float().split(1), generators, strict=True)]
        return torch.cat(frames).to(light.dtype)

    def move_labels(self, labels: Tensor) -> Tensor:
        """(T, C, H, W) of any type, moved by the tilt alone, each pixel to take the nearest one's value."""
        x, y = warp(pixel_grid(self.tilt)[None], self.tilt, "nearest").long().split(1, 1)
        if camera := self.settings.camera:
            size = camera.recorded_size(labels.shape[-2:])
            x, y = (F.interpolate(one.double(), size, mode="nearest-exact").long() for one in (x, y))
        frame, channel = (torch.arange(length, device=labels.device) for length in labels.shape[:2])
        return labels[frame[:, None, None, None], channel[:, None, None], y, x]


class Distortions:
    """The distortions of frame after frame. They don't depend on how many are drawn at a time."""

    def __init__(self, settings: SimulationSettings, size: tuple[int, int], seed: int, device: torch.device) -> None:
        if settings.map is not None and settings.map.shape != size:
            raise InputError(f"the map of D/r0 must have the pictures' (H, W), {size}, got {tuple(settings.map.shape)}")
        self._settings, self._size, self._device = settings, size, device
        self._seeds = _seeds(seed)
        with plain_torch():
            optics, strength = settings.optics, settings.map
            strength = strength.to(device) / optics.d_over_r0 if strength is not None and optics.d_over_r0 else None
            self._air = Air(optics, size, device, settings.psf == "exact", strength)
            self._weather = Weather(*settings.motion, torch.Generator().manual_seed(next(self._seeds)))

    @plain_torch()
    def next(self, count: int) -> Distortion:
        (exposure, instants), seeds = self._settings.shutter, tuple(next(self._seeds) for _ in range(count))
        if not exposure:
            return self._of(self._weather.next(count), seeds)
        step = exposure / instants
        waits = (1 - exposure + step, 1), (step, instants - 1)
        noise = torch.stack(
            [torch.cat([self._weather.next(many, wait) for wait, many in waits]) for _ in range(count)], 1
        )
        return replace(self._of(noise.mean(0), seeds, blurs=False), instants=partial(map, self._of, noise))

    @plain_torch()
    def _of(self, noise: Tensor, seeds: tuple[int, ...] = (), blurs: bool = True) -> Distortion:
        air, settings, noise = self._air, self._settings, noise.to(self._device)
        zernike = air.coefficients(noise)
        if not settings.tilt:
            zernike[:, : len(TILT_MODES)] = 0
        if not settings.blur:
            zernike[:, len(TILT_MODES) :] = 0
        tilt = air.tilt(noise) if settings.tilt else noise.new_zeros(len(noise), 2, *self._size)
        blur = air.blur(zernike) if settings.blur and blurs else None
        return Distortion(settings, tilt, zernike, air.modes, air.spacing, blur, seeds)


def _seeds(seed: int) -> Iterator[int]:
    """Unrelated seeds from all the bits of one. torch's CPU generator would read only the lowest 32."""
    random = np.random.default_rng(seed)
    return iter(lambda: int(random.integers(2**63)), None)
