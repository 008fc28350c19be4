"""LPIPS (Zhang et al. 2018), on VGG-16."""

from pathlib import Path

import torch
from torch import Tensor

from turbulence.priors.frozen import Frozen
from turbulence.priors.sources import Folder, loading, read_tensors


class Lpips(Frozen):
    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        """The distances (N,) between (N, 1 or 3, H, W) pictures in [0, 1], of at least 16 x 16 pixels."""
        return self._network(self._as_input(2 * a - 1), self._as_input(2 * b - 1)).flatten().float()


def load_lpips(weights: Folder, device: torch.device, dtype: torch.dtype = torch.float32) -> Lpips:
    with loading("lpips", weights) as folder:
        import lpips

        # Left to itself the library downloads its own trunk, draws 138 million random weights, and lets the
        # environment choose the unpickler.
        with torch.device("meta"):
            network = lpips.LPIPS(net="vgg", pretrained=False, pnet_rand=True, verbose=False)
        trunk = read_tensors(folder / "model.safetensors")
        layers = {name: trunk[f"features.{name.partition('.')[2]}"] for name in network.net.state_dict()}
        network.net.load_state_dict(layers, assign=True)
        heads = read_tensors(Path(lpips.__file__).parent / "weights/v0.1/vgg.pth")
        network.lins.load_state_dict({name.removeprefix("lin"): value for name, value in heads.items()}, assign=True)
        return Lpips(network, device, dtype)
