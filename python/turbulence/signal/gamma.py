"""Between light and the values that a video camera records for it. Both have 0 as black and 1 as white."""

from torch import Tensor

_TOE = 0.055  # keeps the slope finite at black, as in sRGB and BT.709


def _range(gamma: Tensor | float) -> Tensor | float:
    return (1 + _TOE) ** gamma - _TOE**gamma


def to_light(values: Tensor, gamma: Tensor | float = 2.4) -> Tensor:
    """With a `gamma` of 2.4 it is within 0.003 of sRGB, and with 1 it changes nothing above black.

    >>> import torch
    >>> to_light(torch.tensor([0.1, 0.5, 1])).round(decimals=3)
    tensor([0.0090, 0.2130, 1.0000])
    """
    return ((values.clamp(min=0) + _TOE) ** gamma - _TOE**gamma) / _range(gamma)


def light_slope(values: Tensor, gamma: Tensor | float) -> Tensor:
    """The derivative of `to_light`."""
    return gamma * (values.clamp(min=0) + _TOE) ** (gamma - 1) / _range(gamma)


def from_light(light: Tensor, gamma: Tensor | float = 2.4) -> Tensor:
    """Less light than none, as noise or ringing may make, stays as it is."""
    return (light.clamp(min=0) * _range(gamma) + _TOE**gamma) ** (1 / gamma) - _TOE + light.clamp(max=0)
