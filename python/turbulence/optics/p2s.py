"""Phase to space: a network that maps Zernike coefficients to the weights of a fixed PSF basis.

`training/train_p2s.py` derives both from `exact_psf`.
"""

import functools
from importlib.resources import files

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from turbulence.networks import load_weights, perceptron
from turbulence.optics.parameters import Optics
from turbulence.optics.psf import PERFECT_PEAK, radial_frequency, turbulence_mtf
from turbulence.optics.zernike import BLUR_MODES

BASIS_SAMPLING = 2  # Nyquist: a PSF has no finer detail, so any other sampling follows exactly
BASIS_SIZE = 41
BASIS_COUNT = 101  # the delta function and 100 principal components
WEIGHTS = files(__package__) / "p2s.npz"


class PhaseToSpace(nn.Module):
    """The basis is orthonormal and its first function is the delta, whose weight is thus the PSF's centre."""

    basis: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.network = perceptron(len(BLUR_MODES), 256, 256, 256, BASIS_COUNT)
        self.register_buffer("basis", torch.zeros(BASIS_COUNT, BASIS_SIZE, BASIS_SIZE))
        self._blurred: dict[int, Tensor] = {}

    def forward(self, coefficients: Tensor) -> Tensor:
        """(N, 19, ...) coefficients of `BLUR_MODES` in radians -> (N, K, ...) basis weights."""
        return self.network(3 * coefficients.movedim(1, -1)).movedim(-1, 1) / 30  # unit scale inside

    def of_rows(self, coefficients: Tensor) -> Tensor:
        """`forward` of (N, 19), by 1 x 1 convolutions, which take half the time of linear layers on an AMD CPU."""
        count = len(coefficients)
        # On one thread, torch gives oneDNN only batches of 16 or more.
        x = F.pad(3 * coefficients, (0, 0, 0, -count % 16)).unflatten(0, (16, -1, 1)).movedim(-1, 1)
        for layer in self.network:
            x = F.conv2d(x, layer.weight[..., None, None], layer.bias) if isinstance(layer, nn.Linear) else layer(x)
        return x.movedim(1, -1).flatten(0, 2)[:count] / 30

    @staticmethod
    def strehl(weights: Tensor) -> Tensor:
        """The centre of each PSF relative to a perfect one: (N, K, ...) -> (N, ...)."""
        return weights[:, 0] / PERFECT_PEAK

    def basis_for(self, optics: Optics, size: int) -> Tensor:
        """The basis on the scene's pixels, (K, size, size), with the mean blur of the modes that the network lacks."""
        weaker = int(optics.d_over_r0)  # Blurring the basis is slow, so it is done once for each whole D/r0.
        for level in {weaker, weaker + 1} - self._blurred.keys():
            self._blurred[level] = self._with_missing_modes(level)
        low, wanted, high = (level ** (5 / 3) for level in (weaker, optics.d_over_r0, weaker + 1))
        basis = self._blurred[weaker].lerp(self._blurred[weaker + 1], (wanted - low) / (high - low))
        resample = to_pixels(BASIS_SIZE, optics.sampling, size, basis.device)
        return resample @ basis @ resample.T

    def _with_missing_modes(self, d_over_r0: float) -> Tensor:
        padded = (2 * BASIS_SIZE, 2 * BASIS_SIZE)
        missing = turbulence_mtf(
            radial_frequency(padded, self.basis.device) * BASIS_SAMPLING, d_over_r0, BLUR_MODES[-1]
        )
        basis = torch.fft.irfft2(torch.fft.rfft2(self.basis, padded) * missing, padded)
        return basis[:, :BASIS_SIZE, :BASIS_SIZE].contiguous()


def to_pixels(samples: int, sampling: float, size: int, device: torch.device) -> Tensor:
    """The (size, samples) matrix that takes one axis of a PSF from `BASIS_SAMPLING` to `sampling`."""
    stretch = sampling / BASIS_SAMPLING
    band = min(1, 1 / stretch)  # the scene's pixels or the optics, whichever passes less
    pixels, places = (torch.arange(count, dtype=torch.float32, device=device) - count // 2 for count in (size, samples))
    return band * torch.sinc(band * (pixels[:, None] - stretch * places))


@functools.cache
def trained_p2s(device: torch.device) -> PhaseToSpace:
    return load_weights(PhaseToSpace, WEIGHTS, device)
