"""The one sum that gather, scatter and all their gradients are derivatives of."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from torch import Tensor


@dataclass(frozen=True)
class ConvForm:
    """sum over pixels p and taps t of centre(p) psf_p(t) surround(p + t), where psf_p = sum_k weights_k(p) basis_k.

    Taps count from the basis's middle. The padding mode extends the centre and the weights with `scatter`, and the
    surround without. A plane may be None if no derivative that is asked for needs it.
    """

    centre: Tensor | None
    surround: Tensor | None
    weights: Tensor
    basis: Tensor | None  # None if a node's S * S weights are its PSF
    spacing: int
    scatter: bool
    padding_mode: str

    @property
    def image(self) -> Tensor:
        """Either plane: they have the same shape."""
        image = self.surround if self.centre is None else self.centre
        assert image is not None
        return image

    @property
    def taps(self) -> int:
        """S."""
        return math.isqrt(self.weights.shape[1]) if self.basis is None else self.basis.shape[-1]

    def channels(self) -> Iterator["ConvForm"]:
        """The terms of a sum whose basis is (C, K, S, S), one for each channel."""
        assert self.basis is not None
        for c, basis in enumerate(self.basis):
            centre, surround = (
                None if plane is None else plane[:, c : c + 1] for plane in (self.centre, self.surround)
            )
            yield replace(self, centre=centre, surround=surround, basis=basis)


class Wanted(NamedTuple):
    """Which derivatives to take."""

    plane: Literal["centre", "surround"] | None
    weights: bool = False
    basis: bool = False


Derivatives = tuple[Tensor | None, Tensor | None, Tensor | None]  # by the plane, the weights and the basis
