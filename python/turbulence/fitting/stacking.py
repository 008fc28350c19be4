"""The mean of registered frames, and how the frames scatter about it."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from turbulence.fitting.colour import to_opponent
from turbulence.fitting.filters import Nodes, smooth, squared_slope
from turbulence.fitting.registration import RegistrationSettings, register
from turbulence.optics.resampling import displace, in_view

CHUNK = 10  # frames resampled at a time, to bound memory
_HIGH_PASS = 1.0  # pixels
_HIGH_PASS_GAIN = 0.761  # the share of white noise's variance that it passes


@dataclass(frozen=True)
class Stack:
    image: Tensor  # (C, H, W)
    noise: Tensor  # (C, H, W): the variance of `image` in opponent colours, from how far the frames disagree
    flow: Tensor  # (T, 2, h, w)
    nodes: Nodes

    @cached_property
    def contrast(self) -> Tensor:
        """The rms slope of the brightness: the scale on which to judge noise."""
        return squared_slope(to_opponent(self.image)[:1], 1).mean().sqrt() + 1e-6


def fine_variance(deviations: Tensor) -> Tensor:
    """The local variance of the white noise that would have the fine detail of (T, C, H, W) deviations.

    Noise matters where the blur has left little signal, which is at fine scales.
    """
    return smooth((deviations - smooth(deviations, _HIGH_PASS)).square().mean(0), 2) / _HIGH_PASS_GAIN


def stack_frames(frames: Tensor, settings: RegistrationSettings) -> tuple[Stack, Tensor]:
    """The stack of (T, C, H, W) frames, and each registered frame's deviation from it, in opponent colours."""
    flow, nodes = register(frames, settings)
    registered, seen = torch.empty_like(frames), torch.empty_like(frames[:, :1])
    for start in range(0, len(frames), CHUNK):
        chunk = slice(start, start + CHUNK)
        dense = nodes.spread(flow[chunk])
        registered[chunk], seen[chunk] = displace(frames[chunk], dense), in_view(dense) + 1e-3
    count = seen.sum(0)
    image = torch.einsum("tchw,thw->chw", registered, seen[:, 0]) / count
    deviations = to_opponent(registered.sub_(image).mul_(seen))
    noise = fine_variance(deviations) * len(frames) / (count * (count - 1).clamp(min=0.1))
    return Stack(image, noise, flow, nodes), deviations
