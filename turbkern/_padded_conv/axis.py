"""Padding and interpolation along one axis."""

import functools
import itertools

import torch
from torch import Tensor

from turbkern._conv_form import ConvForm
from turbkern.reference._indexing import source_index


@functools.lru_cache(256)
def _sources(size: int, margin: int, padding_mode: str, device: torch.device) -> Tensor:
    return source_index(torch.arange(-margin, size + margin, device=device), size, padding_mode)


@functools.lru_cache(256)
def _between(
    size: int, margin: int, padding_mode: str, nodes: int, spacing: int, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, Tensor, Tensor]:
    """The nodes either side of each centre position, and how far it is from the first to the second."""
    pixel = _sources(size, margin, padding_mode, device)
    before = (pixel // spacing).clamp(max=max(nodes - 2, 0))
    return before, (before + 1).clamp(max=nodes - 1), (pixel - before * spacing).to(dtype) / spacing


@functools.lru_cache(256)
def _runs(
    size: int, margin: int, padding_mode: str, nodes: int, spacing: int, longest: int, device: torch.device
) -> tuple[Tensor, Tensor, Tensor]:
    before = _between(size, margin, padding_mode, nodes, spacing, torch.float32, torch.device("cpu"))[0]
    lengths: list[int] = []
    firsts: list[int] = []
    for _, stretch in itertools.groupby(before.tolist()):
        count = len(list(stretch))
        firsts += range(len(lengths), len(lengths) + count, longest)
        lengths += (min(left, longest) for left in range(count, 0, -1))
    their_nodes, order = before[firsts].sort(stable=True)
    starts = torch.searchsorted(their_nodes, torch.arange(nodes + 1, device="cpu"))
    return before.new_tensor(lengths).to(device), before.new_tensor(firsts)[order].to(device), starts.to(device)


class Axis:
    """The last or last-but-one axis. Centre position p meets surround positions p to p + S - 1."""

    def __init__(self, form: ConvForm, dim: int) -> None:
        self.form, self.dim = form, dim
        self.size, self.nodes = form.image.shape[dim], form.weights.shape[dim]
        radius = form.taps // 2
        margin = radius if form.scatter and form.padding_mode != "zeros" else 0
        self.margins = {"centre": margin, "surround": margin + radius}
        self.length = self.size + 2 * margin
        self._grid = self.size, margin, form.padding_mode, self.nodes, form.spacing
        self.before, self.after, self.fraction = _between(*self._grid, form.weights.dtype, form.image.device)

    def _sources(self, margin: int) -> Tensor:
        return _sources(self.size, margin, self.form.padding_mode, self.form.image.device)

    def _pads_with_zeros(self, side: str) -> bool:
        return self.form.padding_mode == "zeros" or (side == "surround" and self.form.scatter)

    def _zeros(self, like: Tensor, size: int) -> Tensor:
        shape = list(like.shape)
        shape[self.dim] = size
        return like.new_zeros(shape)

    def pad(self, plane: Tensor, side: str) -> Tensor:
        margin = self.margins[side]
        if margin == 0:
            return plane
        if self._pads_with_zeros(side):
            return torch.nn.functional.pad(plane, (margin, margin) if self.dim == -1 else (0, 0, margin, margin))
        return plane.index_select(self.dim, self._sources(margin))

    def fold(self, padded: Tensor, side: str) -> Tensor:
        """The adjoint of `pad`."""
        margin = self.margins[side]
        if margin == 0 or self._pads_with_zeros(side):
            return padded.narrow(self.dim, margin, self.size)
        return self._zeros(padded, self.size).index_add_(self.dim, self._sources(margin), padded)

    def _fractions(self) -> Tensor:
        return self.fraction if self.dim == -1 else self.fraction[:, None]

    def upsample(self, nodes: Tensor) -> Tensor:
        """Weights at every centre position."""
        if self.form.spacing == 1:
            return self.pad(nodes, "centre")
        before, after = nodes.index_select(self.dim, self.before), nodes.index_select(self.dim, self.after)
        return before.lerp_(after, self._fractions())

    def downsample(self, dense: Tensor) -> Tensor:
        """The adjoint of `upsample`."""
        if self.form.spacing == 1:
            return self.fold(dense, "centre")
        nodes = self._zeros(dense, self.nodes).index_add_(self.dim, self.after, dense * self._fractions())
        return nodes.index_add_(self.dim, self.before, dense * (1 - self._fractions()))

    def runs(self, longest: int) -> tuple[Tensor, Tensor, Tensor]:
        """A run is at most so many consecutive centre positions that have the same node before them.

        Gives the longest run from each position; the first positions of runs that cover the axis, sorted by their
        node; and where each node's start in that list.
        """
        return _runs(*self._grid, longest, self.form.image.device)
