"""Per-frame fields with no correlation behind them: what TMFS sets itself against."""

import torch
from torch import Tensor, nn

from turbulence.signal.filters import Nodes


class FreeTilts(nn.Module):
    """Each frame's tilt at each node is an unknown of its own, in units of `rms` pixels."""

    def __init__(self, frames: int, nodes: Nodes, rms: float) -> None:
        super().__init__()
        self.nodes, self.rms = nodes, rms
        self.noise = nn.Parameter(torch.zeros(frames, 2, *nodes.shape))

    def forward(self) -> Tensor:
        """(T, 2, H, W) in pixels."""
        return self.nodes.spread(self.rms * self.noise)


class FreeBlurs(nn.Module):
    """Likewise for the Zernike coefficients, which start with the covariance that `mixing` gives."""

    mixing: Tensor

    def __init__(self, frames: int, nodes: Nodes, mixing: Tensor) -> None:
        super().__init__()
        self.register_buffer("mixing", mixing.float())
        self.noise = nn.Parameter(torch.randn(frames, len(mixing), *nodes.shape))

    def forward(self) -> Tensor:
        """(T, modes, h, w) in radians."""
        return torch.einsum("lm,tmhw->tlhw", self.mixing, self.noise)
