"""How far oversampled frames can be reduced, so that their finest detail nearly fills the band."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

import torch
from torch import Tensor, nn

from turbulence.networks import Standardise, load_weights, perceptron
from turbulence.optics.psf import radial_frequency
from turbulence.signal.filters import luma, squared_slope
from turbulence.signal.spectra import windowed_spectrum

WEIGHTS = files(__package__) / "working_scale.npz"
LARGEST, PATCH, FRAMES = 6.0, 384, 6  # the reduction; the side and the number of the pictures that it is read from
BANDS = tuple(0.014 * 1.185**step for step in range(24))  # cycles per pixel
_CURVES = 4


@dataclass(frozen=True)
class ScaleSettings:
    headroom: float = 1.2
    """How much finer than its detail the grid stays. More lets the flow follow finer tilt, and takes longer."""
    least: float = 1.25
    """A smaller reduction than this gains too little to pay for resampling twice."""
    largest: float = LARGEST
    """1 restores all footage at its own size."""
    smallest_side: int = 48
    """Pixels. A smaller picture tells too little of its blur."""
    telling: float = 0.1
    """A patch has a say if it has this share of the richest one's detail. Less lets an empty sky decide."""


@functools.lru_cache(4)
def _members(size: torch.Size) -> Tensor:
    """(frequencies, bands), each column summing to 1."""
    distance = radial_frequency(size).flatten().clamp(min=1e-9).log()[:, None] - torch.tensor(BANDS).log()
    return (-((distance / 0.12) ** 2)).clamp(min=-60).softmax(0)


def band_means(power: Tensor, size: torch.Size) -> Tensor:
    """The curve (..., `BANDS`) of a real array laid out as the `rfft2` of a picture of `size`."""
    return power.flatten(-2) @ _members(size)


def spread_frames(count: int) -> list[int]:
    """The few of that many frames that are looked at."""
    return torch.linspace(0, count - 1, min(count, FRAMES)).round().long().tolist()


def scale_features(frames: Tensor, count: int) -> Tensor:
    """From a patch (T, C, H, W) in [0, 1] of the `spread_frames` of `count`, on the CPU.

    Detail ends where the power spectrum stops plunging, and where frames stop being alike. The mean of the logarithm
    is blind to the peaks of a codec's grid.
    """
    spectra, size = windowed_spectrum(luma(frames)[:, 0]), frames.shape[-2:]
    power = torch.view_as_real(spectra).square().sum(-1)
    typical, shared = power.mean(0) + 1e-12, (spectra * spectra.roll(1, 0).conj()).real.mean(0)
    curves = band_means(torch.stack([typical, typical.log(), shared, power.sqrt().mean(0).square()]), size)
    level = curves[0].log()
    relative = [level - level[3:8].mean(), curves[1] - level, curves[2] / curves[0], curves[3] / curves[0]]
    return torch.cat([*relative, level[3:8].mean()[None], torch.tensor([math.log(count)])])


class ScaleNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.standardise = Standardise(_CURVES * len(BANDS) + 2)
        self.layers = perceptron(_CURVES * len(BANDS) + 2, 96, 64, 1)

    def forward(self, features: Tensor) -> Tensor:
        """The logarithm (N,) of the reduction that each row calls for. It is negative for undersampled frames."""
        return self.layers(self.standardise(features))[:, 0]


@functools.cache
def trained_scale_network() -> ScaleNetwork:
    return load_weights(ScaleNetwork, WEIGHTS, torch.device("cpu"))


def working_size(size: Sequence[int], patches: Sequence[Tensor], count: int, settings: ScaleSettings) -> torch.Size:
    """The size at which to restore `count` frames, given `patches` as in `scale_features`. The sharpest one decides."""
    detail = torch.stack([squared_slope(luma(patch[:1]), 3).mean() for patch in patches])
    telling = [patch for patch, own in zip(patches, detail, strict=True) if own >= settings.telling * detail.max()]
    called_for = trained_scale_network()(torch.stack([scale_features(patch, count) for patch in telling])).min().exp()
    reduction = min(called_for.item() / settings.headroom, settings.largest, min(size) / settings.smallest_side)
    return torch.Size(round(side / reduction) if reduction >= settings.least else side for side in size)
