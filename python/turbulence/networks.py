"""Small networks, and the files that hold the trained ones."""

from collections.abc import Callable
from importlib.resources.abc import Traversable
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

Network = TypeVar("Network", bound=nn.Module)


def perceptron(*widths: int, activation: type[nn.Module] = nn.SiLU) -> nn.Sequential:
    """Linear layers between those widths, with an activation after all but the last."""
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


def save_weights(network: nn.Module, path: Path) -> None:
    arrays: dict[str, Any] = {name: value.half().numpy() for name, value in network.state_dict().items()}
    np.savez_compressed(path, **arrays)


def load_weights(build: Callable[[], Network], source: Traversable, device: torch.device) -> Network:
    """A frozen network with the saved weights. Building it leaves the global generator alone."""
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), source.open("rb") as file:
        network = build()
        network.load_state_dict({name: torch.from_numpy(value) for name, value in np.load(file).items()})
        return network.to(device, torch.float32).requires_grad_(False).eval()
