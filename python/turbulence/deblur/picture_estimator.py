"""The blur as one picture shows it, in its edges and textures. A codec spares this evidence, and not the speckle's."""

import functools
from importlib.resources import files
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from turbulence.networks import load_weights, perceptron
from turbulence.signal.filters import smooth

WEIGHTS = files(__package__) / "picture_estimator.npz"
# In cycles per pixel. They grow by one factor, so that other optics shift a curve and keep its shape.
FREQUENCIES = tuple(0.025 * 1.187**step for step in range(20))
MTF_FLOOR = 0.03  # added before a logarithm, since nothing is recovered where much less passes
_WIDTHS = (24, 48, 64, 96)
_HEADS = 2  # ways of choosing where to look, at each depth


def _inputs(pictures: Tensor) -> Tensor:
    """Detail at two scales, each over its local strength; those strengths; and how near to black the place is."""
    around = smooth(pictures, 7)
    bands = torch.cat([pictures - around, pictures - smooth(pictures, 1.3)], 1)
    power = bands.square()
    local = smooth(power, 10, stride=8) + 0.02 * power.mean((2, 3), keepdim=True) + 1e-12
    strength = F.interpolate(local.rsqrt(), pictures.shape[-2:], mode="bilinear")
    fineness = (strength[:, :1] / strength[:, 1:]).log() + 1.5
    interest = -0.5 * (strength[:, :1] * power[:, :1].mean((2, 3), keepdim=True).sqrt() + 1e-6).log()
    depth = (2 / (strength[:, :1] * around.clamp(min=0) + 1)).clamp(max=1.5)
    return torch.cat([bands * strength, fineness, interest, depth], 1)


class PictureEstimator(nn.Module):
    """A small CNN whose features are pooled over the places that it finds telling, so a picture may have any size."""

    def __init__(self) -> None:
        super().__init__()
        deeper = (nn.Conv2d(inputs, outputs, 3, 2, 1) for inputs, outputs in pairwise(_WIDTHS))
        self.down = nn.ModuleList([nn.Conv2d(5, _WIDTHS[0], 4, 2, 1), *deeper])
        self.level = nn.ModuleList(nn.Conv2d(width, width, 3, 1, 1) for width in _WIDTHS[1:])
        self.attention = nn.ModuleList(nn.Linear(width, _HEADS) for width in _WIDTHS[1:])
        self.head = perceptron(_HEADS * sum(_WIDTHS[1:]), 160, 2 * len(FREQUENCIES) + 1)

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From the brightness (N, 1, H, W), with 0 as black.

        Returns log(MTF + `MTF_FLOOR`) at `FREQUENCIES`, the log of its likely error, and the log odds (N,) that light
        was blurred before a camera's gamma encoded it.
        """
        with torch.autocast(pictures.device.type, enabled=False):
            inputs = _inputs(pictures).contiguous(memory_format=torch.channels_last)
        features, pooled = self.down[0](inputs).relu_(), []
        for down, level, attention in zip(self.down[1:], self.level, self.attention, strict=True):
            features = down(features).relu_()
            features = features + level(features).relu_()
            places = features.flatten(2).mT
            pooled.append((attention(places).softmax(1).mT @ places).flatten(1))
        curve, error, encoded = self.head(torch.cat(pooled, 1)).float().split(len(FREQUENCIES), 1)
        return curve - torch.linspace(0.3, 3.3, len(FREQUENCIES), device=curve.device), error - 1, encoded[:, 0]


@functools.cache
def trained_picture_estimator(device: torch.device) -> PictureEstimator:
    return load_weights(PictureEstimator, WEIGHTS, device)
