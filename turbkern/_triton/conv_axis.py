"""Padding and interpolation for basis_conv's Triton kernels, which see only padded planes."""

import torch
from torch import Tensor

from turbkern._conv_form import ConvForm
from turbkern.reference._indexing import source_index


class Axis:
    """The last or last-but-one axis. Centre position p meets surround positions p to p + S - 1."""

    def __init__(self, form: ConvForm, dim: int) -> None:
        self.form, self.dim = form, dim
        self.size, self.nodes = form.image.shape[dim], form.weights.shape[dim]
        radius = form.taps // 2
        margin = radius if form.scatter and form.padding_mode != "zeros" else 0
        self.margins = {"centre": margin, "surround": margin + radius}
        self.length = self.size + 2 * margin
        pixel = self._sources(margin)
        # The nodes either side of each centre position, and how far it is from the first to the second.
        self.before = (pixel // form.spacing).clamp(max=max(self.nodes - 2, 0))
        self.after = (self.before + 1).clamp(max=self.nodes - 1)
        self.fraction = (pixel - self.before * form.spacing).to(form.weights.dtype) / form.spacing

    def _sources(self, margin: int) -> Tensor:
        positions = torch.arange(-margin, self.size + margin, device=self.form.image.device)
        return source_index(positions, self.size, self.form.padding_mode)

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

    def cells(self) -> tuple[Tensor, Tensor]:
        """The centre positions sorted by the node before them, and where each node's start in that list."""
        before, order = self.before.sort(stable=True)
        return order, torch.searchsorted(before, torch.arange(self.nodes + 1, device=before.device))
