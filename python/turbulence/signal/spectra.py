"""Fourier transforms of pictures that are not periodic, and curves over radial frequency."""

import functools
import itertools
import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from turbulence.optics.psf import interpolate, radial_frequency

RINGS = 46  # a radial curve's samples, from 0 to the corner of the spectrum
RING_WIDTH = 1 / 64  # cycles per pixel
_MARGIN = 24  # pixels of canvas, at least, beyond each side of a picture


def ring_frequencies(device: torch.device | None = None) -> Tensor:
    return torch.arange(RINGS, device=device) * RING_WIDTH


def fast_length(least: int) -> int:
    """The next length with no prime factor above 5. scipy has this too, but takes a tenth of a second to import.

    >>> [fast_length(least) for least in (1, 7, 128, 131)]
    [1, 8, 128, 135]
    """
    return next(length for length in itertools.count(least) if pow(30, length.bit_length(), length) == 0)


@functools.lru_cache(8)
@torch.inference_mode(False)
def _windows(size: torch.Size, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """A window that fades the edges, its sum, and the same with a norm of 1."""

    def fade(length: int) -> Tensor:
        edge = length / 2 - (torch.arange(length, device=device) - (length - 1) / 2).abs()
        return torch.sin(math.pi / 2 * (edge / min(length / 4, 24)).clamp(max=1)) ** 2

    window = fade(size[0])[:, None] * fade(size[1])
    return window, window.sum(), window / window.norm()


def hann_window(side: int, device: torch.device) -> Tensor:
    """For square patches, with a norm of 1."""
    line = torch.sin(math.pi * (torch.arange(side, device=device) + 0.5) / side) ** 2
    return torch.outer(line, line) / line.square().sum()


def windowed_spectrum(pictures: Tensor) -> Tensor:
    """The spectrum with faded edges and no mean, scaled so that white noise has its variance as its power."""
    window, area, unit = _windows(pictures.shape[-2:], pictures.device)
    mean = (pictures * window).sum((-2, -1), keepdim=True) / area
    return torch.fft.rfft2((pictures - mean) * unit)


def ring_means(power: Tensor, size: Sequence[int]) -> Tensor:
    """The radial curve (..., RINGS) of a real array laid out as the `rfft2` of a picture of `size`."""
    position = radial_frequency(size, power.device).flatten() / RING_WIDTH
    ring, rings = position.round().long(), torch.arange(RINGS, device=power.device)
    sums = power.new_zeros(*power.shape[:-2], RINGS).index_add_(-1, ring, power.flatten(-2))
    counts = torch.zeros_like(rings).index_add_(0, ring, torch.ones_like(ring))
    # A small picture has no sample in some rings. The first, which holds only the mean, can't stand in for them.
    unfit = (counts == 0) | ((rings == 0) & (rings[:, None] > 0))
    nearest = ((rings[:, None] - rings).abs() + RINGS * unfit).argmin(1)
    return sums[..., nearest] / counts[nearest]


def power_curve(pictures: Tensor) -> Tensor:
    """The mean radial power spectrum of (T, C, H, W) pictures: (C, RINGS)."""
    total = sum(torch.view_as_real(windowed_spectrum(picture)).square().sum(-1) for picture in pictures)
    return ring_means(torch.as_tensor(total) / len(pictures), pictures.shape[-2:])


class Canvas:
    """A periodic grid that holds a picture and a margin, so that filtering by FFT wraps nothing around."""

    def __init__(self, size: Sequence[int], device: torch.device) -> None:
        self.size = tuple(size)
        self.shape = tuple(2 * fast_length(math.ceil(length / 2) + _MARGIN) for length in size)
        self.frequency = radial_frequency(self.shape, device)

    def extend(self, pictures: Tensor) -> Tensor:
        """Fill the margin with the mirror image at the far edge, fading into that at the near edge."""
        for axis, length, full in zip((-2, -1), self.size, self.shape, strict=True):
            lines = pictures.movedim(axis, -1)
            mirrored = torch.cat([lines.flip(-1), lines], -1)
            place = torch.arange(full - length, device=pictures.device)
            far, near = mirrored[..., place % (2 * length)], mirrored[..., (length - 1 - place.flip(0)) % (2 * length)]
            share = (2 * (place + 0.5) / len(place) - 0.5).clamp(0, 1)
            margin = torch.lerp(far, near, torch.sin(math.pi / 2 * share) ** 2)
            pictures = torch.cat([lines, margin], -1).movedim(-1, axis)
        return pictures

    def embed(self, pictures: Tensor) -> Tensor:
        """Fill the margin with zeros."""
        return F.pad(pictures, (0, self.shape[1] - self.size[1], 0, self.shape[0] - self.size[0]))

    def crop(self, pictures: Tensor) -> Tensor:
        return pictures[..., : self.size[0], : self.size[1]]

    def gain(self, curve: Tensor) -> Tensor:
        """A radial curve at every frequency of the canvas."""
        return interpolate(curve, self.frequency / RING_WIDTH)

    def filter(self, pictures: Tensor, gain: Tensor) -> Tensor:
        return torch.fft.irfft2(torch.fft.rfft2(pictures) * gain, self.shape)
