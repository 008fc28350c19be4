"""Endless pictures that look like stacks, with their MTFs. They need no frames, so each costs under a millisecond."""

import math

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from scipy.special import j1
from torch import Tensor

from training.scenes import log_uniform
from turbkern import warp
from turbulence.optics.psf import diffraction_mtf, interpolate, radial_frequency, turbulence_mtf
from turbulence.signal.gamma import from_light, to_light

SIDE, _MARGIN = 88, 12
_CANVAS = SIDE + 2 * _MARGIN
STEP = 1 / 256  # cycles per pixel between a curve's samples
_FREQUENCY = torch.arange(200) * STEP
_PLANE = radial_frequency((_CANVAS, _CANVAS))


def _gaussian(sigma: Tensor | float, frequency: Tensor = _FREQUENCY) -> Tensor:
    return torch.exp(-2 * (math.pi * sigma * frequency) ** 2)


def draw_mtf(random: Generator) -> Tensor:
    """Three curves: the blur of the light, the camera's sharpening, and how far speckle strays from that blur."""
    while True:
        strength, cutoff = 10 * random.beta(1.2, 1.8), _FREQUENCY * log_uniform(random, 0.7, 7)
        short, long = (turbulence_mtf(cutoff, strength, last) for last in (3, 1))
        mtf = diffraction_mtf(cutoff) * short * (long / short.clamp(min=1e-9)) ** random.random() ** 4
        if random.random() < 0.2:  # hot air near the lens has no halo, and water hardly any blur
            mtf = torch.exp(-((_FREQUENCY * log_uniform(random, 0.7, 12)) ** random.uniform(1.4, 2.3)))
        mtf = mtf * _gaussian(log_uniform(random, 0.1, 1.1))
        if random.random() < 0.1:  # out of focus
            phase = 1e-6 + _FREQUENCY * 2 * math.pi * log_uniform(random, 0.5, 3)
            mtf = mtf * 2 * torch.from_numpy(j1(phase.numpy())) / phase
        # The working scale leaves few pictures much softer than this.
        if mtf[round(log_uniform(random, 0.06, 0.3) / STEP)] > 0.015:
            break
    amount = log_uniform(random, 0.2, 2.5) * (random.random() < 0.45)
    sharpening = 1 + amount * (1 - _gaussian(log_uniform(random, 0.4, 2.2)))
    speckle = diffraction_mtf(cutoff) * (1 - mtf.abs()) * (0.1 + mtf.abs()) * 0.5
    return torch.stack([mtf, sharpening, speckle])


def _uniform(count: int, low: float, high: float) -> Tensor:
    return torch.empty(count, 1, 1, 1).uniform_(low, high)


def _fields(count: int, channels: int) -> Tensor:
    coarse = torch.randn(count, channels, *[int(torch.randint(4, 12, ()))] * 2)
    return F.interpolate(coarse, _CANVAS, mode="bilinear")


def _filter(spectra: Tensor, gain: Tensor) -> Tensor:
    return torch.fft.irfft2(spectra * gain, (_CANVAS, _CANVAS))


def _cut(scene: Tensor) -> Tensor:
    y, x, turns = (int(torch.randint(count, ())) for count in (*[len(scene) - _CANVAS + 1] * 2, 8))
    part = scene[y : y + _CANVAS, x : x + _CANVAS].rot90(turns * (turns < 6))
    return part.T if torch.rand(()) < 0.3 else part


def blurred_pictures(scenes: list[Tensor], curves: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From N grey scenes and as many `draw_mtf`: pictures (N, 1, SIDE, SIDE), their MTFs, and which have a gamma."""
    count = len(scenes)
    encoded = torch.rand(count) < 0.6
    gamma = torch.where(encoded.view(-1, 1, 1, 1), _uniform(count, 1.9, 2.6), 1)
    light = to_light(torch.stack([_cut(scene) for scene in scenes]).float()[:, None], gamma)
    light = warp(light, _fields(count, 2) * _uniform(count, 0, 0.8), mode="catmull_rom")  # the frames' mean tilt
    mtf, sharpening, speckle = interpolate(curves, _PLANE / STEP).split(1, 1)
    spectra = torch.fft.rfft2(light)
    kernel = torch.fft.rfft2(F.pad(torch.randn(count, 1, 7, 7) / 7, (0, _CANVAS - 7) * 2).roll((-3, -3), (2, 3)))
    strays = _filter(spectra, kernel * speckle) * _fields(count, 1) * _uniform(count, 0, 0.6)
    pictures = from_light(_filter(spectra, mtf) + strays, gamma).clamp(max=1)

    noise = torch.fft.rfft2(torch.randn_like(pictures) * _uniform(count, math.log(2e-4), math.log(8e-3)).exp())
    noise = noise * (1 + _uniform(count, 0, 2) ** 3 * _gaussian(_uniform(count, 0.5, 2), _PLANE))
    pictures = _filter(torch.fft.rfft2(pictures) + noise, sharpening).clamp(0, 1)
    pictures = pictures[..., _MARGIN:-_MARGIN, _MARGIN:-_MARGIN].contiguous()
    for picture in pictures[: count // 3, 0]:  # a stack keeps a part of what a codec did to each frame
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(torch.randint(25, 95, ()))]
        packed = cv2.imencode(".jpg", (255 * picture).round().byte().numpy(), quality)[1]
        coded = cv2.imdecode(packed, cv2.IMREAD_GRAYSCALE).astype(np.float32) / 255
        picture.lerp_(torch.from_numpy(cv2.GaussianBlur(coded, (3, 3), 0.4)), torch.rand(()) * 0.6)
    return pictures, curves[:, 0] * curves[:, 1], encoded
