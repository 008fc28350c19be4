"""Phase to space: a network that maps Zernike coefficients to the weights of a fixed PSF basis.

`scripts/train_p2s.py` derives both from `exact_psf`.
"""

import functools
from importlib.resources import files

import torch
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

    def forward(self, coefficients: Tensor) -> Tensor:
        """(N, 19, ...) coefficients of `BLUR_MODES` in radians -> (N, K, ...) basis weights."""
        return self.network(3 * coefficients.movedim(1, -1)).movedim(-1, 1) / 30  # unit scale inside

    @staticmethod
    def strehl(weights: Tensor) -> Tensor:
        """The centre of each PSF relative to a perfect one: (N, K, ...) -> (N, ...)."""
        return weights[:, 0] / PERFECT_PEAK

    def basis_for(self, optics: Optics, size: int) -> Tensor:
        """The basis on the scene's pixels, (K, size, size), with the mean blur of the modes that the network lacks."""
        padded = (2 * BASIS_SIZE, 2 * BASIS_SIZE)
        frequency = radial_frequency(padded, self.basis.device) * BASIS_SAMPLING
        missing = turbulence_mtf(frequency, optics.d_over_r0, BLUR_MODES[-1])
        basis = torch.fft.irfft2(torch.fft.rfft2(self.basis, padded) * missing, padded)[:, :BASIS_SIZE, :BASIS_SIZE]

        stretch = optics.sampling / BASIS_SAMPLING
        band = min(1, 1 / stretch)  # the scene's pixels or the optics, whichever passes less
        pixels = torch.arange(size).to(basis) - size // 2
        samples = (torch.arange(BASIS_SIZE).to(basis) - BASIS_SIZE // 2) * stretch
        resample = band * torch.sinc(band * (pixels[:, None] - samples))
        return resample @ basis @ resample.T


@functools.cache
def trained_p2s(device: torch.device) -> PhaseToSpace:
    return load_weights(PhaseToSpace, WEIGHTS, device)
