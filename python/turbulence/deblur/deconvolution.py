"""Deconvolution under a learned image prior. `training/train_deconvolution.py` trains it on drawn scenes."""

import functools
from importlib.resources import files

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from turbulence.deblur.denoiser import WIDTH, Denoiser
from turbulence.networks import load_weights
from turbulence.signal.spectra import Canvas

WEIGHTS = files(__package__) / "deconvolution.npz"
ROUNDS = 4
_DATA_STEPS = 3


class _DataTerm:
    """Minimises sum((h * x - blurred)^2 / variance) + stiffness |x - guess|^2 over x, by ADMM.

    Nothing is assumed of the scene beyond the borders: the canvas's margin has no data of its own.
    """

    def __init__(self, canvas: Canvas, blurred: Tensor, variance: Tensor, mtf: Tensor) -> None:
        self._canvas, self._gain = canvas, canvas.gain(mtf)
        self._coupling = 0.3 / variance.log().mean((2, 3), keepdim=True).exp()
        self._trust = canvas.embed(1 / (1 + self._coupling * variance))
        self._blurred = self._fitted = canvas.extend(blurred)
        self._dual = torch.zeros_like(self._fitted)

    def solve(self, guess: Tensor, stiffness: Tensor) -> Tensor:
        """Each call goes on from the last."""
        shape, total = self._canvas.shape, self._coupling * self._gain**2 + stiffness
        from_guess, inverse = torch.fft.rfft2(guess) * (stiffness / total), self._coupling * self._gain / total
        for _ in range(_DATA_STEPS):
            expected = self._fitted + self._dual
            self._dual = self._trust * (expected - self._blurred)
            spectrum = from_guess + inverse * torch.fft.rfft2(expected - 2 * self._dual)
            self._fitted = torch.fft.irfft2(spectrum * self._gain, shape)
        return torch.fft.irfft2(spectrum, shape)


class Deconvolver(nn.Module):
    """A few rounds of fitting the data and denoising, trained together, on blur estimates as wrong as real ones."""

    def __init__(self) -> None:
        super().__init__()
        self.denoiser = Denoiser()
        # The last of each is for a quick run, of one round.
        self.log_sigma = nn.Parameter(F.pad(torch.linspace(1, 0, ROUNDS), (0, 1), value=0.5))
        self.log_stiffness = nn.Parameter(F.pad(torch.linspace(-2.5, -0.5, ROUNDS), (0, 1), value=-2))
        self.log_floor = nn.Parameter(torch.tensor(-3.5))  # the model's own error, which more frames don't lessen
        self.overshoot = nn.Parameter(torch.full((ROUNDS + 1,), 0.5))
        self.recall = nn.Parameter(torch.zeros(WIDTH, 1, 1))

    def forward(self, blurred: Tensor, variance: Tensor, mtf: Tensor, contrast: Tensor, quick: bool = False) -> Tensor:
        """The sharp pictures behind (N, C, H, W) blurred ones in opponent colours.

        `variance` is each pixel's noise, `mtf` is (N, C or 1, RINGS), and `contrast` (N, 1, 1, 1) is the rms slope.
        """
        canvas, mean = Canvas(blurred.shape[-2:], blurred.device), blurred.mean((2, 3), keepdim=True)
        blurred, variance = (blurred - mean) / contrast, variance / contrast**2 + torch.exp(2 * self.log_floor)
        data, guess, sharp = _DataTerm(canvas, blurred, variance, mtf), canvas.extend(blurred), blurred
        noise = variance[:, :1].sqrt()
        memory: Tensor | float = 0.0
        rounds = torch.stack([self.log_sigma.exp(), self.log_stiffness.exp(), self.overshoot], 1)
        for sigma, stiffness, overshoot in rounds[ROUNDS:] if quick else rounds[:ROUNDS]:
            guess = data.solve(guess, stiffness)
            noisy = canvas.crop(guess)
            hints = [4 * sigma.expand_as(noise), 4 * noise, (noisy - blurred)[:, :1], (noisy - sharp)[:, :1]]
            sharp, features = self.denoiser(noisy, torch.cat(hints, 1), memory)
            memory = self.recall.to(features.dtype) * features
            guess = guess + canvas.embed((1 + overshoot) * (sharp - noisy))
        return sharp * contrast + mean


@functools.cache
def _trained(device: torch.device) -> Deconvolver:
    return load_weights(Deconvolver, WEIGHTS, device)


def deconvolve(blurred: Tensor, variance: Tensor, mtf: Tensor, contrast: Tensor, quick: bool = False) -> Tensor:
    """The trained `Deconvolver` on one (C, H, W) picture, with one MTF or one for each channel."""
    return _trained(blurred.device)(blurred[None], variance[None], torch.atleast_2d(mtf)[None], contrast, quick)[0]
