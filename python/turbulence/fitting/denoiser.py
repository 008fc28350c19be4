"""The image prior: a small Gaussian denoiser. `scripts/train_denoiser.py` trains it on drawn scenes."""

import functools
from importlib.resources import files

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from turbulence.networks import load_weights

WEIGHTS = files(__package__) / "denoiser.npz"


def _conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _conv(width, width), _conv(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(self.first(features).relu_())


class Denoiser(nn.Module):
    """A two-level U-Net with no biases, so that it treats every contrast alike."""

    def __init__(self) -> None:
        super().__init__()
        self.enter = nn.Sequential(nn.Conv2d(4, 48, 4, 2, 1, bias=False), _Residual(48))
        self.coarse = nn.Sequential(
            nn.Conv2d(48, 96, 2, 2, bias=False),
            _Residual(96),
            _Residual(96),
            nn.ConvTranspose2d(96, 48, 2, 2, bias=False),
        )
        self.leave = nn.Sequential(_Residual(48), _conv(48, 12), nn.PixelShuffle(2))

    def forward(self, noisy: Tensor, sigma: Tensor) -> Tensor:
        """(N, 1 or 3, H, W) in opponent colours, with white noise of deviation `sigma`, (N, 1, 1, 1)."""
        _, channels, height, width = noisy.shape
        detail = F.pad(noisy - noisy.mean((2, 3), keepdim=True), (0, -width % 4, 0, -height % 4), mode="replicate")
        detail = F.pad(detail, (0, 0, 0, 0, 0, 3 - channels))
        inputs = torch.cat([detail, 4 * sigma.expand_as(detail[:, :1])], 1)
        features = self.enter(inputs.contiguous(memory_format=torch.channels_last))
        return noisy + self.leave(features + self.coarse(features))[:, :channels, :height, :width]


@functools.cache
def trained_denoiser(device: torch.device) -> Denoiser:
    return load_weights(Denoiser, WEIGHTS, device)
