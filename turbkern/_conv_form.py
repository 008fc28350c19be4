"""The one sum that gather, scatter and all their gradients are derivatives of."""

from dataclasses import dataclass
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
    basis: Tensor
    spacing: int
    scatter: bool
    padding_mode: str

    @property
    def image(self) -> Tensor:
        """Either plane: they have the same shape."""
        image = self.surround if self.centre is None else self.centre
        assert image is not None
        return image


class Wanted(NamedTuple):
    """Which derivatives to take."""

    plane: Literal["centre", "surround"] | None
    weights: bool = False
    basis: bool = False


Derivatives = tuple[Tensor | None, Tensor | None, Tensor | None]  # by the plane, the weights and the basis
