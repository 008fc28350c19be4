"""The image prior: a small U-Net that takes noise and ringing out of a partly deconvolved picture."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

HINTS = 7
WIDTH = 48


def _conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _conv(width, width), _conv(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(self.first(features).relu_())


class Denoiser(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.enter = nn.Conv2d(3 + HINTS, WIDTH, 4, 2, 1, bias=False)
        self.before = _Residual(WIDTH)
        self.coarse = nn.Sequential(
            nn.Conv2d(WIDTH, 2 * WIDTH, 2, 2, bias=False),
            _Residual(2 * WIDTH),
            _Residual(2 * WIDTH),
            nn.ConvTranspose2d(2 * WIDTH, WIDTH, 2, 2, bias=False),
        )
        self.after = _Residual(WIDTH)
        self.leave = _conv(WIDTH, 12)

    def forward(self, noisy: Tensor, hints: Tensor, gains: Tensor, memory: Tensor | float) -> tuple[Tensor, Tensor]:
        """The denoised picture, and features that the next call may take as its `memory`.

        `noisy` is (N, 1 or 3, H, W) in opponent colours, and `hints` (N, HINTS, H, W) are on the same scale.
        `gains` (N, WIDTH, 1, 1) tune its features to the footage.
        """
        _, channels, height, width = noisy.shape
        detail = F.pad(noisy - noisy.mean((2, 3), keepdim=True), (0, 0, 0, 0, 0, 3 - channels))
        inputs = F.pad(torch.cat([detail, hints], 1), (0, -width % 4, 0, -height % 4), mode="replicate")
        features = self.enter(inputs.contiguous(memory_format=torch.channels_last))
        features = self.before(features * gains.to(features.dtype) + memory)
        features = self.after(features + self.coarse(features))
        return noisy + F.pixel_shuffle(self.leave(features), 2)[:, :channels, :height, :width], features
