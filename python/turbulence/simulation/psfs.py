"""Zernike coefficients at the nodes -> a `Blur`, by P2S or by Fourier optics."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from turbulence.optics.model import psf_support
from turbulence.optics.p2s import BASIS_SAMPLING, to_pixels, trained_p2s
from turbulence.optics.parameters import Optics
from turbulence.optics.psf import exact_psf, turbulence_mtf
from turbulence.optics.zernike import BLUR_MODES


class NetworkPsfs:
    """P2S. `strength` is each node's share of the D/r0, (h, w), if that varies."""

    def __init__(self, optics: Optics, device: torch.device, strength: Tensor | None) -> None:
        self.modes, self._p2s, self._blend = BLUR_MODES, trained_p2s(device), None
        self.basis = self._p2s.basis_for(optics, psf_support(optics))
        if strength is not None and optics.d_over_r0 > 1e-3:  # below which the missing modes scatter nothing
            # The basis holds the mean blur of the missing modes, of which a node takes as much as its air scatters.
            loss = turbulence_mtf(torch.tensor(0.5), 1, BLUR_MODES[-1]).log().item() * optics.d_over_r0 ** (5 / 3)
            self._blend = torch.expm1(loss * strength ** (5 / 3)) / math.expm1(loss)
            calm = self._p2s.basis_for(replace(optics, d_over_r0=0), psf_support(optics))
            self.basis = torch.cat([calm, self.basis])

    def weights(self, coefficients: Tensor) -> Tensor:
        # On a GPU, convolutions would round to TF32, and with cudnn.benchmark be tuned anew for each count of nodes.
        weights = _node_by_node(self._p2s.of_rows if coefficients.is_cpu else self._p2s, coefficients, 2048)
        return weights if self._blend is None else torch.cat([weights * (1 - self._blend), weights * self._blend], 1)


class ExactPsfs:
    """Each PSF's own samples are its weights. Modes past the last send their light beyond the support."""

    def __init__(self, optics: Optics, device: torch.device) -> None:
        support = psf_support(optics)
        reach = min(math.ceil(support // 2 / optics.sampling), 10)  # lambda/D
        order = math.ceil(2.5 * reach)
        self.modes, self._side = range(4, (order + 1) * (order + 2) // 2 + 1), 2 * BASIS_SAMPLING * reach + 1
        resample = to_pixels(self._side, optics.sampling, support, device).T.contiguous()
        self.basis = torch.kron(resample[:, :, None], resample[:, None])

    def weights(self, coefficients: Tensor) -> Tensor:
        return _node_by_node(
            lambda nodes: exact_psf(nodes, self.modes, BASIS_SAMPLING, self._side).flatten(1), coefficients, 64
        )


def _node_by_node(function: Callable[[Tensor], Tensor], coefficients: Tensor, step: int) -> Tensor:
    """A function of (nodes, M) applied to (N, M, h, w), `step` nodes at a time on a CPU, so as to stay in its cache."""
    nodes = coefficients.movedim(1, -1)
    parts = nodes.flatten(0, 2).split(step if nodes.is_cpu else 128 * step)
    return torch.cat([function(part) for part in parts]).unflatten(0, nodes.shape[:3]).movedim(-1, 1)
