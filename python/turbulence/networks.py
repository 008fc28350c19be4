"""Small networks, and the files that hold the trained ones."""

from collections.abc import Callable
from importlib.resources.abc import Traversable
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

Network = TypeVar("Network", bound=nn.Module)


def perceptron(*widths: int, activation: type[nn.Module] = nn.SiLU) -> nn.Sequential:
    """Linear layers between those widths, with an activation after all but the last."""
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


class Standardise(nn.Module):
    """Along the second axis. Bounded, so that footage unlike any seen in training has no wild effect."""

    centre: Tensor
    spread: Tensor

    def __init__(self, count: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(count))
        self.register_buffer("spread", torch.ones(count))

    def adapt(self, features: Tensor) -> None:
        """Take the centre and the spread from these."""
        rows = features.movedim(1, -1).flatten(0, -2).float()
        self.centre.copy_(rows.mean(0))
        self.spread.copy_(rows.std(0).clamp(min=0.05))

    def forward(self, features: Tensor) -> Tensor:
        return (
            ((features.movedim(1, -1) - self.centre) / self.spread)
            .clamp(-4, 4)
            .movedim(-1, 1)
            .contiguous(memory_format=torch.channels_last if features.ndim == 4 else torch.contiguous_format)
        )


def save_weights(network: nn.Module, path: Path) -> None:
    arrays: dict[str, Any] = {name: value.half().numpy() for name, value in network.state_dict().items()}
    np.savez_compressed(path, **arrays)


def load_weights(build: Callable[[], Network], source: Traversable, device: torch.device) -> Network:
    """A frozen network with the saved weights. Building it leaves the global generator alone."""
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), source.open("rb") as file:
        network = build()
        network.load_state_dict({name: torch.from_numpy(value) for name, value in np.load(file).items()})
        return network.to(device, torch.float32).requires_grad_(False).eval()
