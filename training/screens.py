"""Tilts and PSFs from a few plain Kolmogorov phase screens: a second opinion, with none of the simulator's maths."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from numpy.random import Generator
from scipy.fft import next_fast_len
from torch import Tensor

from turbkern import node_count
from turbulence.optics.model import Blur
from turbulence.optics.parameters import Optics

PUPIL = 24  # samples across the aperture
SPACING = 12  # pixels between PSFs
MOST_SLIDE = 1.2  # samples of a screen for each pixel of the scene


def _pupil() -> tuple[Tensor, Tensor]:
    """The open cells, and the x and y tilt modes (2, PUPIL, PUPIL)."""
    axis = (2 * torch.arange(PUPIL) + 1) / PUPIL - 1
    tilts = 2 * torch.stack(torch.meshgrid(axis, axis, indexing="xy"))
    return (tilts.norm(dim=0) <= 2).float(), tilts


def _layer(
    d_over_r0: float, slide: float, size: tuple[int, int], noise: Callable[..., Tensor]
) -> tuple[Tensor, Tensor]:
    """One screen's tilts (T, 2, H, W) in radians, and its phase over the pupil at each node (T, h, w, PUPIL, PUPIL)."""
    side = next_fast_len(math.ceil(slide * (max(size) + SPACING)) + 3 * PUPIL, real=True)
    frequency = torch.hypot(torch.fft.fftfreq(side)[:, None], torch.fft.rfftfreq(side))
    amplitude = (0.023 * (d_over_r0 / PUPIL) ** (5 / 3) * frequency ** (-11 / 3)).sqrt().nan_to_num(posinf=0)
    spectrum = torch.fft.rfft2(noise(side, side)) * amplitude

    opening, modes = _pupil()
    projection = torch.fft.rfft2(modes * opening / (modes[0] ** 2 * opening).sum(), (side, side)).conj()
    tilts = torch.fft.irfft2(spectrum[:, None] * projection, (side, side))
    # A periodic screen lacks the longest waves, which tilt the whole view alike.
    held = torch.fft.irfft2(amplitude * projection[0], (side, side)).square().sum()
    tilts += noise(2, 1, 1) * (0.448 * d_over_r0 ** (5 / 3) - held).clamp(min=0).sqrt()
    rows, columns = (torch.arange(length) * slide * 2 / (side - 1) - 1 for length in size)
    grid = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1).expand(len(tilts), -1, -1, -1)

    rows, columns = ((torch.arange(count) * SPACING * slide).round().long() for count in node_count(size, SPACING))
    patches = torch.fft.irfft2(spectrum, (side, side)).unfold(1, PUPIL, 1).unfold(2, PUPIL, 1)
    return F.grid_sample(tilts, grid, align_corners=True), patches[:, rows[:, None], columns]


def through_screens(
    random: Generator,
    d_over_r0: float,
    optics: Optics,
    size: tuple[int, int],
    noise: Callable[..., Tensor],
    halo: bool = False,
) -> tuple[Tensor, Blur]:
    """Tilts in pixels, and blurs. `noise(*shape)` gives white noise of that shape for every frame.

    `d_over_r0` stands for that of `optics`, and may be higher than the simulator allows. Without `halo`, the light
    beyond the PSFs' support is dropped.
    """
    places = random.uniform(0.05, 0.8, random.integers(1, 4))  # shares of the way to the scene
    shares = random.dirichlet(4 * (1 - places))
    layers = [
        _layer(d_over_r0 * share**0.6, min(PUPIL * u / (1 - u) / optics.footprint, MOST_SLIDE), size, noise)
        for u, share in zip(places.tolist(), shares.tolist(), strict=True)
    ]
    tilt, phase = (sum(parts) for parts in zip(*layers, strict=True))
    opening, modes = _pupil()
    own = torch.einsum("...yx,kyx->...k", phase, modes * opening) / (modes[0] ** 2 * opening).sum()
    phase = phase - torch.tensordot(own, modes, dims=1)

    reach = min(math.ceil(optics.sampling * min(random.uniform(4, 8) + d_over_r0 / 2, 11)), 16)
    fourier = torch.exp(-0.5j * math.pi / optics.sampling * torch.arange(-reach, reach + 1)[:, None] * modes[0, 0])
    field = fourier @ torch.complex(opening * phase.cos(), opening * phase.sin()) @ fourier.T
    psfs = (field.real**2 + field.imag**2).flatten(3).movedim(3, 1)
    taps = torch.eye(psfs.shape[1]).unflatten(1, field.shape[-2:])
    beyond = (1 - psfs.sum(1).mean() / (opening.sum() * (PUPIL * optics.sampling) ** 2)).clamp(min=0)
    return -optics.pixels_per_radian * tilt, Blur(psfs, taps, SPACING, beyond[None] if halo else None)
