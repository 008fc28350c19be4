"""L0-sparse blind deblurring, after Xu, Zheng and Jia (2013): the "L0" of TMFS's ablation T+L0."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.fft import irfft2, rfft2

from turbulence.signal.filters import luma


@dataclass(frozen=True)
class SparseSettings:
    support: int = 15
    """The kernel's odd width, in pixels."""
    rounds: int = 8
    edge_prices: tuple[float, float] = (1e-3, 2e-4)
    """The squared error that an edge pixel must save, in the first and last round. More finds a wider kernel."""
    kernel_damping: float = 1e-4
    """Relative to the edges' energy."""
    faintest: float = 0.005
    """Taps under this share of the greatest are taken for noise."""
    smoothness: float = 2e-4
    """The weight of total variation in the last deconvolution. Less is sharper, and rings."""


def _mirrored(image: Tensor) -> Tensor:
    """Twice the size, so that it wraps around without a seam."""
    image = torch.cat([image, image.flip(-1)], -1)
    return torch.cat([image, image.flip(-2)], -2)


def _steps(image: Tensor) -> Tensor:
    """Forward differences that wrap around: (..., H, W) -> (2, ..., H, W)."""
    return torch.stack([image.roll(-1, -1), image.roll(-1, -2)]) - image


def _deconvolve(blurred: Tensor, kernel: Tensor, weight: float, shrink: Callable[[Tensor, float], Tensor]) -> Tensor:
    """The x that minimises |kernel * x - blurred|^2 + weight penalty(steps of x), by half-quadratic splitting.

    `shrink(g, t)` is the h that minimises |h - g|^2 + t penalty(h).
    """
    impulse = torch.zeros_like(blurred[:1])
    impulse[0, 0, 0] = 1
    transfer, slope = rfft2(kernel), rfft2(_steps(impulse))
    data, gain, roughness = transfer.conj() * rfft2(blurred), transfer.abs().square(), slope.abs().square().sum(0)
    image = blurred
    for tie in (weight * 2**power for power in range(1, 13)):
        wanted = (slope.conj() * rfft2(shrink(_steps(image), weight / tie))).sum(0)
        image = irfft2((data + tie * wanted) / (gain + tie * roughness))
    return image


def _keep_strong(steps: Tensor, price: float) -> Tensor:
    return steps * (steps.square().sum(0) > price)


def _shorten(steps: Tensor, price: float) -> Tensor:
    return steps * (1 - price / 2 / steps.square().sum(0).sqrt()).clamp(min=0)


def estimate_kernel(image: Tensor, settings: SparseSettings) -> Tensor:
    """The kernel that best turns a cartoon of (C, H, W) into the picture: (2H, 2W), with its centre at (0, 0).

    Mirroring makes it symmetric in x and in y, as a mean PSF is.
    """
    blurred = _mirrored(luma(image))
    y, x = (torch.fft.fftfreq(n, 1 / n, device=image.device).round().abs() for n in blurred.shape[1:])
    reach, observed = torch.maximum(y[:, None], x), rfft2(_steps(blurred))
    rows, columns = (reach <= settings.support // 2).nonzero().T
    kernel, (first, last) = (reach == 0).to(image.dtype), settings.edge_prices
    for share in torch.linspace(0, 1, settings.rounds).tolist():
        edges = rfft2(_steps(_deconvolve(blurred, kernel, first * (last / first) ** share, _keep_strong)))
        own, cross = (irfft2((edges.conj() * other).sum((0, 1))) for other in (edges, observed))
        normal = own[rows[:, None] - rows, columns[:, None] - columns]
        normal.diagonal().mul_(1 + settings.kernel_damping).add_(1e-6)
        taps = torch.linalg.solve(normal, cross[rows, columns])
        taps = taps * (taps > settings.faintest * taps.max())
        # A blank picture says nothing.
        kernel[rows, columns] = torch.where(taps.sum() > 0, taps / taps.sum(), kernel[rows, columns])
    return kernel


def deblur(image: Tensor, settings: SparseSettings) -> Tensor:
    """(C, H, W) in [0, 1], without the one blur that its edges show."""
    sharp = _deconvolve(_mirrored(image), estimate_kernel(image, settings), settings.smoothness, _shorten)
    return sharp[:, : image.shape[1], : image.shape[2]]
