"""Deconvolution under a learned image prior. `training/train_deconvolution.py` trains it."""

import functools
from dataclasses import dataclass
from importlib.resources import files
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from turbulence.deblur.calibration import Calibration
from turbulence.deblur.denoiser import WIDTH, Denoiser
from turbulence.deblur.estimator import CUES
from turbulence.deblur.picture_estimator import MTF_FLOOR
from turbulence.networks import load_weights, perceptron
from turbulence.signal.colour import from_opponent, to_opponent
from turbulence.signal.filters import luma, smooth, squared_slope
from turbulence.signal.gamma import from_light, light_slope, to_light
from turbulence.signal.spectra import RINGS, Canvas

WEIGHTS = files(__package__) / "deconvolution.npz"
ROUNDS = 4
_DATA_STEPS = 3
_KNOTS = (1, 2, 4, 7, 11, 16, 24, 34)  # the rings at which curves are read and tuned
_OVERALL = (2 * len(_KNOTS), 2, 2, 1)  # what is tuned: the MTFs, the noise's gains and floors, and the gamma
_EACH_ROUND = (2 * len(_KNOTS), 1, WIDTH)  # the stiffnesses, the denoiser's strength, and its gains


@dataclass(frozen=True)
class Detail:
    """Where a picture has detail, how strong that is and how bright. An empty sky changes neither."""

    contrast: Tensor
    level: Tensor

    @classmethod
    def of(cls, pictures: Tensor) -> Self:
        """For (..., C, H, W) pictures."""
        energy = smooth(squared_slope(to_opponent(pictures)[..., :1, :, :], 1), 8, stride=4)
        weight = energy.sqrt() + 1e-9
        level = smooth(luma(pictures)[..., 0, :, :], 8, stride=4).clamp(min=0)
        return cls(((energy * weight).sum() / weight.sum()).sqrt() + 1e-6, (level * weight).sum() / weight.sum())


class _DataTerm:
    """Minimises sum((h * x - blurred)^2 / variance) + |x - guess|^2, weighted by frequency, over x, by ADMM.

    Nothing is assumed of the scene beyond the borders: the canvas's margin has no data of its own.
    """

    def __init__(self, canvas: Canvas, blurred: Tensor, variance: Tensor, gain: Tensor) -> None:
        self._canvas, self._gain = canvas, gain
        self._coupling = 0.3 / variance.log().mean((2, 3), keepdim=True).exp()
        self._trust = canvas.embed(1 / (1 + self._coupling * variance))
        self._blurred = self._fitted = self.start = canvas.extend(blurred)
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


@functools.cache
@torch.inference_mode(False)
def _hats(device: torch.device) -> Tensor:
    """From the knots to every ring: (knots, RINGS)."""
    knots, rings = torch.tensor(_KNOTS).log(), torch.arange(RINGS).clamp(_KNOTS[0], _KNOTS[-1]).log()
    return (-(((rings - knots[:, None]) / 0.35) ** 2)).softmax(0).to(device)


def _by_channel(values: Tensor, channels: int) -> Tensor:
    """(N, 2 K) values, for brightness and then for colour -> (N, C, K)."""
    brightness, colour = values.chunk(2, 1)
    return torch.stack([brightness, colour, colour][:channels], 1)


class Deconvolver(nn.Module):
    """A few rounds of fitting the data and denoising, trained together, on blur estimates as wrong as real ones.

    A perceptron tunes them to the footage. Where a camera's gamma encoded blurred light, they work on that light.
    """

    def __init__(self) -> None:
        super().__init__()
        self.denoiser = Denoiser()
        # The last of each is for a quick run, of one round.
        self.log_sigma = nn.Parameter(F.pad(torch.linspace(1, 0, ROUNDS), (0, 1), value=0.5))
        self.log_stiffness = nn.Parameter(F.pad(torch.linspace(-2.5, -0.5, ROUNDS), (0, 1), value=-2))
        self.log_floor = nn.Parameter(torch.tensor(-3.5))  # the model's own error, which more frames don't lessen
        self.overshoot = nn.Parameter(torch.full((ROUNDS + 1,), 0.5))
        self.recall = nn.Parameter(torch.zeros(WIDTH, 1, 1))
        self.tuner = perceptron(len(_KNOTS) + CUES + 4, 64, sum(_OVERALL) + (ROUNDS + 1) * sum(_EACH_ROUND))
        for parameter in self.tuner[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(
        self,
        blurred: Tensor,
        variance: Tensor,
        lucky: Tensor,
        mtf: Tensor,
        cues: Tensor,
        detail: Detail,
        black: Tensor,
        quick: bool,
    ) -> Tensor:
        """The sharp pictures behind (N, C, H, W) blurred ones, stretched so that their frames span 0 to 1.

        `variance` is each pixel's noise in opponent colours, `lucky` (N, 1, H, W) is the `lucky_detail` or 0, `mtf`
        is (N, C or 1, RINGS), and `cues` are an `Estimate`'s. `black` (N,), where no light would lie, tells only
        which part of a gamma's curve the pictures are on.
        """
        count, channels = blurred.shape[:2]
        canvas, hats = Canvas(blurred.shape[-2:], blurred.device), _hats(blurred.device)
        contrast, level, black = (one.view(-1, 1, 1, 1) for one in (detail.contrast, detail.level, black))
        with torch.autocast(blurred.device.type, enabled=False):
            noisiness = (variance[:, :1] / contrast**2 + 1e-5).log().mean((2, 3)) / 3 + 2
            kind = [torch.full_like(noisiness, flag) for flag in (channels == 3, quick)]
            told = [(mtf[:, 0] @ (hats / hats.sum(1, keepdim=True)).T + MTF_FLOOR).log() + 1.5, cues, noisiness, *kind]
            tuned = self.tuner(torch.cat([*told, (lucky != 0).flatten(1).any(1, keepdim=True)], 1))
            mtf_change, noise_gain, floor, encoded, rounds = tuned.split([*_OVERALL, tuned.shape[1] - sum(_OVERALL)], 1)
            mtf_change = F.pad((_by_channel(mtf_change, channels) @ hats)[..., 1:], (1, 0))
            gain = canvas.gain(mtf * (0.5 * mtf_change.tanh() * (1.1 - mtf).clamp(min=0.1)).exp())

            gamma = 1 + 1.5 * (cues[:, :1] * (0.5 + encoded).sigmoid())[..., None, None]
            brightness, white = smooth(luma(blurred), 1), 1 - black
            usual = light_slope((level - black) / white, gamma)
            unit, slope = usual * contrast / white, light_slope((brightness - black) / white, gamma) / usual
            light = to_opponent(to_light((blurred - black) / white, gamma)) / unit
            mean = light.mean((2, 3), keepdim=True)
            noise_gain, floor = (_by_channel(one, channels)[..., None] for one in (2 * noise_gain, floor))
            variance = variance * noise_gain.exp() / contrast**2 * slope**2
            variance = variance + torch.exp(2 * (self.log_floor + floor)) * slope
            light = light - mean
            data, noise = _DataTerm(canvas, light, variance, gain), variance[:, :1].sqrt()
            given = [4 * lucky * slope / contrast, slope.log(), 4 * (brightness - 0.5).clamp(-1, 1) ** 3]

        guess, sharp = data.start, light
        memory: Tensor | float = 0.0
        for index in [ROUNDS] if quick else range(ROUNDS):
            with torch.autocast(blurred.device.type, enabled=False):
                stiffness, sigma, gains = rounds.view(count, ROUNDS + 1, -1)[:, index].split(_EACH_ROUND, 1)
                stiffness = (2 * _by_channel(stiffness, channels) @ hats + self.log_stiffness[index]).exp()
                guess = data.solve(guess, canvas.gain(stiffness))
            noisy, sigma = canvas.crop(guess), (sigma + self.log_sigma[index]).exp()[..., None, None]
            hints = [4 * sigma.expand_as(noise), 4 * noise, (noisy - light)[:, :1], (noisy - sharp)[:, :1], *given]
            sharp, features = self.denoiser(noisy, torch.cat(hints, 1), 1 + gains[..., None, None], memory)
            memory = self.recall.to(features.dtype) * features
            guess = guess + canvas.embed((1 + self.overshoot[index]) * (sharp - noisy))
        with torch.autocast(blurred.device.type, enabled=False):
            return from_light(from_opponent(sharp + mean) * unit, gamma) * white + black


@functools.cache
def _trained(device: torch.device) -> Deconvolver:
    return load_weights(Deconvolver, WEIGHTS, device)


def deconvolve(
    blurred: Tensor,
    variance: Tensor,
    blur: Calibration,
    black: float = 0,
    detail: Detail | None = None,
    lucky: Tensor | None = None,
    quick: bool = False,
) -> Tensor:
    """The trained `Deconvolver` on one (C, H, W) picture, whose frames span about 0 to 1.

    Pictures that are to match share one `detail`.
    """
    lucky = torch.zeros_like(blurred[:1]) if lucky is None else lucky
    inputs = (one[None] for one in (blurred, variance, lucky, torch.atleast_2d(blur.mtf), blur.cues))
    return _trained(blurred.device)(*inputs, detail or Detail.of(blurred), blurred.new_full((), black), quick)[0]
