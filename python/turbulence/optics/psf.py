"""Point spread functions and mean transfer functions from Fourier optics."""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from turbulence.optics.zernike import STRUCTURE_CONSTANT, zernike

PERFECT_PEAK = math.pi / 16  # the centre of a diffraction-limited PSF at Nyquist sampling
_MTF_PUPIL = 32  # samples across the pupil for mean transfer functions


def _pupil(samples: int) -> tuple[Tensor, Tensor, Tensor]:
    """x, y and the open share of each cell of a square grid over the unit disc."""
    axis = (2 * torch.arange(samples, dtype=torch.float64) + 1) / samples - 1
    y, x = torch.meshgrid(axis, axis, indexing="ij")
    return x, y, ((1 - torch.hypot(x, y)) * samples / 2 + 0.5).clamp(0, 1)


@functools.lru_cache(8)
def _modes_on_pupil(modes: tuple[int, ...], samples: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """High orders need double precision, and soar outside the disc: a cell on its rim takes its open part's value."""
    with torch.inference_mode(False):  # the cached table may later meet autograd
        x, y, opening = _pupil(samples)
        inwards = torch.where(opening < 1, (1 - opening / samples) / torch.hypot(x, y), 1)
        return zernike(modes, inwards * x, inwards * y).to(device, dtype)


def exact_psf(coefficients: Tensor, modes: Sequence[int], sampling: float, size: int, pupil: int = 64) -> Tensor:
    """|Fourier transform of the aberrated pupil|^2, as each pixel's share of all the light.

    `coefficients` is (..., modes) in radians, and the result is (..., size, size). Positive tilt moves it towards
    positive x or y. The PSF repeats every `pupil` lambda/D, so keep that well above `size / sampling`.

    >>> round(exact_psf(torch.zeros(1), [4], sampling=2, size=5)[2, 2].item(), 3)
    0.196
    """
    x, _, opening = (part.to(coefficients) for part in _pupil(pupil))
    phase = torch.tensordot(coefficients, _modes_on_pupil(tuple(modes), pupil, x.dtype, x.device), dims=1)
    pixels = torch.arange(size).to(coefficients) - size // 2
    fourier = torch.exp(-1j * math.pi / sampling * pixels[:, None] * x[0])
    field = fourier @ torch.complex(opening * phase.cos(), opening * phase.sin()) @ fourier.T
    return (field.real**2 + field.imag**2) / (opening.sum() * (pupil * sampling) ** 2)


def diffraction_mtf(frequency: Tensor) -> Tensor:
    """A perfect round aperture's transfer function; `frequency` is in units of the cut-off D/lambda."""
    frequency = frequency.clamp(max=1)
    return 2 / math.pi * (torch.acos(frequency) - frequency * torch.sqrt(1 - frequency**2))


def interpolate(curve: Tensor, position: Tensor) -> Tensor:
    """`curve` between its samples along its last axis, linearly, and constant past its end."""
    position = position.clamp(0, curve.shape[-1] - 1)
    below = position.long().clamp(max=curve.shape[-1] - 2)
    return torch.lerp(curve[..., below], curve[..., below + 1], (position - below).to(curve.dtype))


@functools.cache
def _residual_structure(last_mode: int) -> tuple[Tensor, Tensor, Tensor]:
    """For pairs of pupil cells in one row: their distance in cells, their open share, and the mean square of their
    phase difference at D/r0 = 1 once modes 1 to `last_mode` are taken out."""
    x, y, opening = _pupil(_MTF_PUPIL)
    x, y, opening = x[opening > 0], y[opening > 0], opening[opening > 0]
    distance = torch.hypot(x[:, None] - x, y[:, None] - y) / 2
    modes = zernike(range(1, last_mode + 1), x, y)
    projection = torch.linalg.solve((modes * opening) @ modes.T, modes * opening)
    covariance = -STRUCTURE_CONSTANT / 2 * distance ** (5 / 3)
    covariance = covariance - modes.T @ (projection @ covariance)
    covariance = covariance - (covariance @ projection.T) @ modes
    a, b = ((y[:, None] == y) & (x[:, None] <= x)).nonzero().T
    structure = covariance[a, a] + covariance[b, b] - 2 * covariance[a, b]
    return (distance[a, b] * _MTF_PUPIL).round().long(), opening[a] * opening[b], structure


def turbulence_mtf(frequency: Tensor, d_over_r0: float, last_removed: int = 3) -> Tensor:
    """The mean transfer function of all the modes after `last_removed`, relative to `diffraction_mtf`.

    1 gives the long exposure and 3 the short one. `frequency` is in units of the cut-off.
    """
    cells, share, structure = _residual_structure(last_removed)
    coherence = torch.exp(-structure / 2 * d_over_r0 ** (5 / 3))
    curve = cells.bincount(share * coherence) / cells.bincount(share)
    # The exponent grows as frequency^(5/3) at first, so it is its 3/5 power that is nearly linear.
    root = (-curve.log()).clamp(min=0) ** (3 / 5)
    return torch.exp(-(interpolate(root.to(frequency), frequency * _MTF_PUPIL) ** (5 / 3)))


def short_exposure_mtf(frequency: Tensor, d_over_r0: float) -> Tensor:
    """The mean transfer function of frames whose tilt is taken out; `frequency` is in units of the cut-off."""
    return diffraction_mtf(frequency) * turbulence_mtf(frequency, d_over_r0)


def radial_frequency(size: Sequence[int], device: torch.device | None = None) -> Tensor:
    """Cycles per pixel at each element of `torch.fft.rfft2` of a picture."""
    height, width = size
    return torch.hypot(torch.fft.fftfreq(height, device=device)[:, None], torch.fft.rfftfreq(width, device=device))
