"""The sharp image as a network from a pixel's position to its colour."""

import math

import torch
from torch import Tensor, nn

from turbulence.networks import perceptron
from turbulence.optics.resampling import pixel_grid


class ImageNetwork(nn.Module):
    """Four layers over a positional encoding: sines and cosines in every direction, up to `finest` cycles per pixel."""

    encoding: Tensor

    def __init__(self, shape: torch.Size, width: int, waves: int, finest: float) -> None:
        super().__init__()
        self.shape = shape
        ranks = torch.arange(waves)
        frequency = finest * ((ranks + 1) / waves) ** 1.5
        angle = math.pi * (3 - math.sqrt(5)) * ranks  # the golden angle spreads them evenly
        wave_vectors = 2 * math.pi * frequency * torch.stack([angle.cos(), angle.sin()])
        phase = pixel_grid(torch.empty(shape)).flatten(1).T @ wave_vectors
        # Like a picture's spectrum, the encoding is weaker at fine scales, or the image would start as noise.
        strength = (0.02 / frequency).clamp(max=1).sqrt()
        self.register_buffer("encoding", torch.cat([phase.sin() * strength, phase.cos() * strength], 1))
        self.layers = perceptron(2 * waves, width, width, width, shape[0], activation=nn.ReLU)

    def forward(self) -> Tensor:
        """The image on the regular grid, (C, H, W)."""
        return self.layers(self.encoding).T.reshape(self.shape)

    def error_at(self, pixels: Tensor, image: Tensor) -> Tensor:
        """The mean squared difference from `image` at those flat pixel indices."""
        return (self.layers(self.encoding.index_select(0, pixels)) - image.flatten(1).T[pixels]).square().mean()
