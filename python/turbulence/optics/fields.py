"""Random fields of Zernike coefficients with the statistics of uniform air."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from turbkern import node_count, psd_sample
from turbulence.optics.parameters import Optics
from turbulence.optics.waves import mode_gains, plane_waves, white_waves
from turbulence.optics.zernike import orders

_STEP = 0.2  # between neighbouring frequencies, relative


class _Grid(NamedTuple):
    """Frequencies that crowd towards zero, and the waves that are nearest to each pair of them."""

    frequency: Tensor  # cycles per footprint
    members: Tensor  # rows of `mode_gains`, cell by cell
    starts: Tensor  # of each cell's members


@functools.lru_cache(64)
def _grid(low_octave: int, high_octave: int, device: torch.device) -> _Grid:
    waves, knee = plane_waves(), 2.0**low_octave
    reach = math.ceil(math.asinh(2.0**high_octave / knee) / _STEP)
    side = 2 * reach + 1
    column, row = ((waves.frequency * waves.depth / knee).asinh() / _STEP).round().long().clamp(-reach, reach)
    cells = side**2 // 2 + (row * side + column)[:, None] * torch.tensor([1, -1])
    cells, members = cells.flatten().sort(stable=True)
    frequency = knee * torch.sinh(_STEP * torch.arange(-reach, reach + 1.0))
    return _Grid(*(each.to(device) for each in (frequency, members, torch.searchsorted(cells, torch.arange(side**2)))))


class ZernikeFields:
    """The coefficients of `modes`, in radians, across a picture of `size`.

    The waves are rounded to a grid of frequencies, on which a field is two small matrix products. The fields neither
    repeat nor lack the slow part that moves a whole frame. Fields of different modes that get the same noise belong
    to the same air.
    """

    def __init__(self, optics: Optics, modes: Sequence[int], size: Sequence[int], device: torch.device) -> None:
        # From a fraction of a cycle across the picture, to the pixels' own limit.
        low = math.floor(math.log2(0.5 * min(optics.footprint / max(size), 1)))
        self._grid = _grid(low, math.ceil(math.log2(min(max(optics.footprint / 2, 16), 256))), device)
        self._size, self._frequency = size, self._grid.frequency / optics.footprint
        self._gains = mode_gains(tuple(modes), device)
        self._is_odd = torch.tensor([orders(mode)[0] % 2 == 1 for mode in modes]).to(device)
        self._scale = torch.full((), optics.phase_scale, device=device)

    def noise(self, count: int, generator: torch.Generator) -> Tensor:
        """The randomness of `count` independent frames."""
        return torch.stack([white_waves(generator) for _ in range(count)]).to(self._gains.device)

    def at_nodes(self, noise: Tensor, spacing: int, scale: float = 1) -> Tensor:
        """`scale` times the modes at every `spacing`-th pixel: (count, modes, h, w)."""
        (_, members, starts), count, side = self._grid, len(noise), len(self._frequency)
        offsets = starts + len(members) * torch.arange(count, device=starts.device)[:, None]
        weights = noise.flatten(1).index_select(1, members).flatten()
        # Unlike index_add, this sum repeats bit for bit on a GPU.
        sums = F.embedding_bag(
            members.repeat(count), self._gains, offsets.flatten(), mode="sum", per_sample_weights=weights
        ).view(count, side**2, -1)
        # Under the Hartley transform, a factor of i swaps each frequency with its opposite.
        spectra = torch.where(self._is_odd, sums.flip(1), sums).mT.contiguous().unflatten(2, (side, side))
        amplitude, nodes = (scale * self._scale).expand(spectra.shape[1:]), node_count(self._size, spacing)
        return psd_sample(amplitude, spectra, self._frequency, self._frequency, nodes, spacing)
