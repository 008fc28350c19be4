"""Footage as long-range cameras record it: air in linear light, then a lens, a sensor, processing and a codec."""

import math
from dataclasses import replace

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from training.scenes import letters, log_uniform
from training.screens import through_screens
from training.sequences import MARGIN, Shoot, SimulatedFootage
from turbulence.optics.model import tilt_then_blur
from turbulence.optics.parameters import STRONGEST, Optics
from turbulence.optics.resampling import displace
from turbulence.signal.filters import smooth
from turbulence.signal.gamma import to_light
from turbulence.signal.resizing import resize
from turbulence.simulation.camera import Camera

MOST_D_OVER_R0 = 10.0


def draw_camera(random: Generator, oversampling: float, zoom: float) -> Camera:
    def perhaps(chance: float, low: float, high: float) -> float:
        return log_uniform(random, low, high) * (random.random() < chance)

    encoded = random.random() < 0.87
    codec = random.choice(["h264", "hevc", "jpeg", ""], p=[0.42, 0.07, 0.23, 0.28] if encoded else [0.1, 0, 0.2, 0.7])
    noise = log_uniform(random, 0.002, 0.035)
    return Camera(
        lens=perhaps(0.6, 0.25, 0.7) * oversampling,
        read_noise=noise * (log_uniform(random, 0.03, 0.5) if encoded else random.uniform(0.3, 1)),
        shot_noise=noise,
        bayer="RGGB" if random.random() < 0.5 else None,
        gamma=random.uniform(1.9, 2.6) if encoded else 1,
        denoise=perhaps(0.25 * encoded, 0.5, 2) * noise,
        sharpen=perhaps(0.55 * encoded, 0.25, 2.5),
        sharpen_radius=log_uniform(random, 0.7, 2.5),
        resize=zoom,
        codec=str(codec) or None,  # type: ignore[arg-type]
        quality=random.uniform(35, 96) if codec == "jpeg" else random.uniform(13, 29),
    )


def _through_air(shoot: Shoot, enlarged: bool, boiling: float) -> tuple[Tensor, Tensor, tuple[float, float]]:
    """The light and its tilts, on the scene's grid, and the D/r0 and the sampling."""
    random = shoot.random
    strength = 0.4 + (MOST_D_OVER_R0 - 0.4) * random.beta(1.5, 2.1)
    # Strong air is drawn on a coarse grid and enlarged, which is quicker, and loses nothing that it lets through.
    sampling = log_uniform(random, 1 if enlarged else 0.7, 3.4 / math.hypot(1, strength / 4))
    optics = Optics(min(strength, STRONGEST), sampling, log_uniform(random, 12, 200))
    if strength > 4 or shoot.sometimes(0.4):
        tilt, blur = through_screens(random, strength, optics, shoot.size, shoot.noise, halo=shoot.sometimes(0.75))
    else:
        tilt, blur = shoot.air(optics, halo=True)
    if shoot.sometimes(0.3):  # real tilt often has a strength and a scale of its own
        tilt = shoot.rough_tilt(min(optics.tilt_rms * log_uniform(random, 0.35, 1.3), 5))
    smear = random.uniform(0.2, 0.9) * shoot.sometimes(0.3)  # a long exposure turns this share of the tilt into blur
    blur = shoot.expose(blur, smear, smear**2) if smear else blur
    light = tilt_then_blur(shoot.scene, tilt * math.sqrt(1 - smear**2), blur, scatter=shoot.sometimes(0.25))
    if smear:
        light = smooth(light, max(smear * min(tilt.std().item(), 3) * random.uniform(0.4, 1), 0.1))
    if shoot.sometimes(boiling):  # air close to the scene bends it finely
        ripples = shoot.ripples(random.uniform(1.5, 4), random.uniform(0.1, 0.4) * min(tilt.std().item(), 2.5))
        light = displace(light, ripples)
    return light, tilt * math.sqrt(1 - smear**2), (strength, sampling)


def _caption(random: Generator, size: torch.Size) -> Tensor:
    """(1, 1, H, W): 1 on a line of text along the top."""
    ink, height = np.zeros(size, np.uint8), random.uniform(0.3, 0.7)
    cv2.putText(ink, letters(random, random.integers(4, 20)), (6, int(40 * height)), 0, height, 1, 1)
    return torch.from_numpy(ink).float()[None, None]


def _as_camcorder(random: Generator, camera: Camera) -> Camera:
    """It already undoes much of the blur, bends the tones further, and often records without loss."""
    return replace(
        camera,
        gamma=random.uniform(1.8, 3.2),
        read_noise=camera.shot_noise * log_uniform(random, 0.03, 0.3),
        sharpen=random.uniform(0.8, 4),
        sharpen_radius=log_uniform(random, 1, 3.5),
        codec=camera.codec if random.random() < 0.45 else None,
    )


def film_with_camera(random: Generator, scene: Tensor, count: int, largest: float, kind: str) -> SimulatedFootage:
    """`count` frames of a (T or 1, C, H, W) scene, less `MARGIN` on every side, and up to `largest` times its size."""
    camcorder = kind == "camcorder"
    enlargement = 1 if random.random() < 0.35 or camcorder else 1.2 * (largest / 1.2) ** random.beta(1, 1.9)
    if kind == "telescope":
        enlargement = largest * random.uniform(0.4, 1)
    zoom = min(enlargement, log_uniform(random, 1.2, 3)) if random.random() < 0.3 else 1
    oversampling = enlargement / zoom
    if random.random() < 0.1:
        zoom *= random.uniform(0.6, 0.9)
    camera = draw_camera(random, oversampling, zoom)
    if camcorder:
        camera = _as_camcorder(random, camera)
    if kind == "telescope" and random.random() < 0.7:  # as it is passed around, in coarse blocks
        quiet = log_uniform(random, 0.1, 1)
        noise = {"read_noise": quiet * camera.read_noise, "shot_noise": quiet * camera.shot_noise}
        camera = replace(camera, codec="jpeg", quality=log_uniform(random, 10, 60), **noise)  # type: ignore[arg-type]
    shoot = Shoot(random, to_light(scene, camera.gamma), count)
    optics: tuple[float, float] | None = None
    if shoot.sometimes(0.88):
        light, tilt, optics = _through_air(shoot, enlargement > 1, 0.6 if camcorder else 0.25)
        optics = optics[0], optics[1] * oversampling * zoom
    else:
        light, tilt = shoot.by_rays() if shoot.sometimes(0.6) else shoot.by_long_exposure()

    inner = (..., slice(MARGIN, -MARGIN), slice(MARGIN, -MARGIN))
    light = resize(light[inner], [round(oversampling * side) for side in light[inner].shape[-2:]])
    frames = camera.develop(light, shoot.generator)
    noiseless = replace(camera, read_noise=0, shot_noise=0, denoise=0).develop(light[:2], shoot.generator)
    overlay = _caption(random, frames.shape[-2:]) if len(scene) == 1 and shoot.sometimes(0.08) else None
    frames = camera.store(frames if overlay is None else frames.maximum(overlay))
    truth = resize(scene[inner].clamp(max=1), frames.shape[-2:]).clamp(0, 1)
    frames = frames.mul_(255).round_().div_(255)
    return SimulatedFootage(frames, truth, tilt[inner], optics, kind, noiseless, camera.gamma > 1, overlay)


def film_through_water(random: Generator, scene: Tensor, count: int) -> SimulatedFootage:
    """Water bends the view and hardly blurs it. The truth is what the same camera would record of still water."""
    camera = replace(draw_camera(random, 1, 1), lens=log_uniform(random, 0.4, 1.4))
    shoot = Shoot(random, to_light(scene.clamp(max=1), camera.gamma), count)
    inner = (..., slice(MARGIN, -MARGIN), slice(MARGIN, -MARGIN))
    light, tilt = (part[inner] for part in shoot.by_rays(log_uniform(random, 1, 6)))
    quiet = replace(camera, read_noise=0, shot_noise=0, denoise=0)
    truth, noiseless = (quiet.develop(one, shoot.generator) for one in (shoot.scene[inner], light[:2]))
    frames = camera.store(camera.develop(light, shoot.generator)).mul_(255).round_().div_(255)
    return SimulatedFootage(frames, truth, tilt, None, "water", noiseless)
