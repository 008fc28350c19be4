"""Deconvolution under a learned image prior, for noise that varies across the picture."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from turbulence.fitting.denoiser import trained_denoiser
from turbulence.fitting.filters import slopes, smooth
from turbulence.fitting.spectra import Canvas


@dataclass(frozen=True)
class DeconvolutionSettings:
    steps: int = 10
    first_noise: float = 2.0
    last_noise: float = 1.0
    """What the denoiser removes in the first and in the last step, relative to the picture's mean slope."""
    prior_weight: float = 0.7
    """More is smoother and rings less."""
    noise_floor: float = 0.02
    """The error of the model itself, which more frames don't lessen, relative to the picture's mean slope."""
    inner: int = 6
    dual: float = 1.0
    mu: float = 0.3


class Deconvolver:
    """Alternates a fit to the data with the denoiser (half-quadratic splitting). Pictures are in opponent colours.

    Nothing is assumed of the scene beyond the borders: the canvas's margin is solved for, with no data of its own.
    """

    def __init__(self, blurred: Tensor, settings: DeconvolutionSettings) -> None:
        self.canvas = Canvas(blurred.shape[-2:], blurred.device)
        self.settings = settings
        self.contrast = slopes(smooth(blurred[:1], 1)).square().sum(0).mean().sqrt() + 1e-6
        self.sharp = self.canvas.extend(blurred)
        self._fitted = self.sharp
        self._dual = torch.zeros_like(self.sharp)
        self._u = torch.zeros_like(self.sharp)

    def step(self, blurred: Tensor, variance: Tensor, gain: Tensor, sigma: float) -> None:
        canvas, settings = self.canvas, self.settings
        sigma = sigma * self.contrast
        variance = variance + (settings.noise_floor * self.contrast) ** 2
        margin = (0, canvas.shape[1] - canvas.size[1], 0, canvas.shape[0] - canvas.size[0])
        weight, data = F.pad(1 / variance, margin), F.pad(blurred / variance, margin)
        coupling = settings.mu / variance.log().mean((1, 2), keepdim=True).exp()
        prior = settings.prior_weight / sigma**2
        pull = prior * torch.fft.rfft2(self.sharp - self._u)
        for _ in range(settings.inner):
            target = (data + coupling * (self._fitted + self._dual)) / (weight + coupling)
            self._dual = self._dual + self._fitted - target
            spectrum = (coupling * gain * torch.fft.rfft2(target - self._dual) + pull) / (coupling * gain**2 + prior)
            self._fitted = torch.fft.irfft2(spectrum * gain, canvas.shape)
        noisy = torch.fft.irfft2(spectrum, canvas.shape) + self._u
        self.sharp = trained_denoiser(blurred.device)(noisy[None], sigma.view(1, 1, 1, 1))[0]
        self._u = settings.dual * (noisy - self.sharp)

    def solve(self, blurred: Tensor, variance: Tensor, mtf: Tensor) -> Tensor:
        settings, gain = self.settings, self.canvas.gain(mtf)
        for share in torch.linspace(0, 1, settings.steps).tolist():
            self.step(blurred, variance, gain, settings.first_noise ** (1 - share) * settings.last_noise**share)
        return self.canvas.crop(self.sharp)
