"""Per-frame fields that share one learned correlation: TMFS's central idea."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from turbkern import node_count, psd_sample
from turbulence.optics.psf import interpolate


class SharedCorrelation(nn.Module):
    """Pairs of falling curves c1 and c2, and the amplitude spectra of C = w c1(rho) + (1 - w) c2(rho).

    w = (1 + cos 2 theta) / 2. C lives on a grid twice the picture's size, with a sample every `step` pixels.
    """

    distance: Tensor
    weight: Tensor
    fy: Tensor
    fx: Tensor

    def __init__(self, pairs: int, size: Sequence[int], step: int, variance: float, length: float) -> None:
        """The curves start as `variance` times a smooth decay over about `length` pixels."""
        super().__init__()
        rows, columns = (2 * count for count in node_count(size, step))
        y, x = torch.fft.fftfreq(rows)[:, None] * rows, torch.fft.fftfreq(columns) * columns
        self.register_buffer("distance", torch.hypot(y, x))
        self.register_buffer("weight", (1 + torch.cos(2 * torch.atan2(y, x))) / 2)
        self.register_buffer("fy", torch.fft.fftfreq(rows, step))
        self.register_buffer("fx", torch.fft.fftfreq(columns, step))
        rho = torch.arange(int(self.distance.max()) + 3, dtype=torch.float64) * step / length
        drops = -(variance * (1 + rho) * torch.exp(-rho)).diff()
        self.log_drops = nn.Parameter(drops.log().float().repeat(pairs, 2, 1))

    def curves(self) -> Tensor:
        """(pairs, 2, knots). Each is the reverse cumulative sum of positive numbers, so it can only fall."""
        return self.log_drops.exp().flip(-1).cumsum(-1).flip(-1)

    def amplitudes(self, curves: Tensor, threshold: float) -> Tensor:
        """sqrt(F(C)) for each pair, with what is under `threshold` times its peak masked out."""
        c1, c2 = interpolate(curves, self.distance).unbind(1)
        power = torch.fft.fft2(torch.lerp(c2, c1, self.weight), norm="forward").real
        kept = power > threshold**2 * power.amax((1, 2), keepdim=True)
        return torch.where(kept, power, 1).sqrt() * kept

    def sample(
        self, amplitudes: Tensor, noise: Tensor, size: tuple[int, int], spacing: int = 1, mixing: Tensor | None = None
    ) -> Tensor:
        """Fields from `noise` (T, M, ...), given M amplitudes for all the frames or M for each in turn."""
        if len(amplitudes) > noise.shape[1]:
            amplitudes, noise = torch.ones_like(noise[0]), amplitudes.view_as(noise) * noise
        return psd_sample(amplitudes, noise, self.fy, self.fx, size, spacing, mixing)


class TiltFields(nn.Module):
    """Both axes of every frame's tilt, from one pair of curves, which swap roles for the y axis."""

    def __init__(self, correlation: SharedCorrelation, frames: int, size: Sequence[int], threshold: float) -> None:
        super().__init__()
        self.correlation, self.size, self.threshold = correlation, (size[0], size[1]), threshold
        self.noise = nn.Parameter(torch.zeros(frames, 2, *correlation.distance.shape))

    def forward(self) -> Tensor:
        """(T, 2, H, W) in pixels."""
        shared = self.correlation
        curves = shared.curves()
        amplitudes = shared.amplitudes(torch.stack([curves, curves.flip(1)], 1).flatten(0, 1), self.threshold)
        return shared.sample(amplitudes, self.noise, self.size)


class BlurFields(nn.Module):
    """Every frame's high-order Zernike coefficients, from a pair of curves for each mode, mixed by Noll's factor."""

    mixing: Tensor

    def __init__(
        self,
        correlation: SharedCorrelation,
        frames: int,
        size: Sequence[int],
        threshold: float,
        spacing: int,
        mixing: Tensor,
    ) -> None:
        super().__init__()
        self.correlation, self.threshold = correlation, threshold
        self.nodes, self.spacing = node_count(size, spacing), spacing
        self.register_buffer("mixing", mixing.float())
        # Not zeros: a perfect PSF is a stationary point, which no gradient would leave.
        self.noise = nn.Parameter(torch.randn(frames, len(mixing), *correlation.distance.shape))

    def forward(self) -> Tensor:
        """(T, modes, h, w) in radians."""
        shared = self.correlation
        amplitudes = shared.amplitudes(shared.curves(), self.threshold)
        return shared.sample(amplitudes, self.noise, self.nodes, self.spacing, self.mixing)
