"""The mean of registered frames, and how the frames scatter about it."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from turbulence.fitting.colour import to_opponent
from turbulence.fitting.filters import Nodes, smooth, squared_slope
from turbulence.fitting.outliers import (
    FEWEST,
    GUIDING,
    consensus,
    leftovers,
    outliers,
    stacking_weight,
    to_cells,
    trust_around,
)
from turbulence.fitting.registration import RegistrationSettings, register
from turbulence.optics.resampling import displace, in_view

CHUNK = 10  # frames resampled at a time, to bound memory
_MISLEADING = 32  # cells; with so many outliers in one, the frames are registered again without them
_HIGH_PASS = 1.0  # pixels
_HIGH_PASS_GAIN = 0.761  # the share of white noise's variance that it passes


@dataclass(frozen=True)
class Stack:
    image: Tensor  # (C, H, W)
    noise: Tensor  # (C, H, W): the variance of `image` in opponent colours, from how far the frames disagree
    flow: Tensor  # (T, 2, h, w)
    nodes: Nodes

    def seen(self, dense: Tensor) -> Tensor:
        """How far each frame shows the scene (T, 1, H, W), given the flow at every pixel."""
        return in_view(dense)

    @cached_property
    def contrast(self) -> Tensor:
        return contrast_of(self.image)


def contrast_of(pictures: Tensor) -> Tensor:
    """The rms slope of the brightness: the scale on which to judge noise."""
    return squared_slope(to_opponent(pictures)[..., :1, :, :], 1).mean().sqrt() + 1e-6


@dataclass(frozen=True)
class StillStack(Stack):
    count: Tensor  # (1, H, W): how many frames went into each pixel
    usual: Tensor  # (1, h, w): a frame's usual distance from the stack, at cells
    trust: Tensor | None  # (T, 1, h, w): less than 1 at cells where something hides the scene from a frame

    def seen(self, dense: Tensor) -> Tensor:
        return in_view(dense) * (1 if self.trust is None else stacking_weight(self.trust, dense.shape[-2:]))


def fine_variance(deviations: Tensor) -> Tensor:
    """The local variance of the white noise that would have the fine detail of (T, C, H, W) deviations.

    Noise matters where the blur has left little signal, which is at fine scales.
    """
    return smooth((deviations - smooth(deviations, _HIGH_PASS)).square().mean(0), 2) / _HIGH_PASS_GAIN


def _resample(frames: Tensor, flow: Tensor, nodes: Nodes) -> tuple[Tensor, Tensor]:
    registered, seen = torch.empty_like(frames), torch.empty_like(frames[:, :1])
    for start in range(0, len(frames), CHUNK):
        chunk = slice(start, start + CHUNK)
        dense = nodes.spread(flow[chunk])
        registered[chunk], seen[chunk] = displace(frames[chunk], dense), in_view(dense)
    return registered, seen


def _average(registered: Tensor, seen: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The weighted mean, its noise, the weights' sum, and the deviations. It works in place."""
    count, image = seen.add_(1e-5).sum(0), torch.zeros_like(registered[0])
    for frame, weight in zip(registered, seen, strict=True):
        image.addcmul_(frame, weight)
    deviations = to_opponent(registered.sub_(image.div_(count)).mul_(seen))
    variance = fine_variance(deviations)
    noise = variance * len(seen) / (count * (count - 1).clamp(min=0.1))
    # Where one frame is alone, there is nothing for it to disagree with.
    return image, noise.lerp(variance.mean((1, 2), keepdim=True), (2 - count).clamp(0, 1)), count, deviations


def stack_frames(frames: Tensor, settings: RegistrationSettings) -> tuple[Stack, Tensor]:
    """The stack of (T, C, H, W) frames, and each registered frame's deviation from it, in opponent colours."""
    flow, nodes = register(frames, settings)
    image, noise, _, deviations = _average(*_resample(frames, flow, nodes))
    return Stack(image, noise, flow, nodes), deviations


def stack_still(
    frames: Tensor, settings: RegistrationSettings, shifts: Tensor, trust: Tensor | None
) -> tuple[StillStack, Tensor]:
    """`stack_frames` with `register`'s options, less any further outliers that show once the frames are registered."""
    for _ in range(2):
        flow, nodes = register(frames, settings, shifts, trust)
        registered, seen = _resample(frames, flow, nodes)
        cells, clear = to_cells(registered), to_cells(seen) * (1 if trust is None else trust) > 0.9
        scene, usual = consensus(cells, clear)
        hidden = outliers(cells, clear & (clear.sum(0) >= FEWEST), scene, usual)
        if trust is not None:
            hidden |= leftovers(registered, clear, trust < GUIDING / 2)
        if hidden.any():
            trust = trust_around(hidden) * (1 if trust is None else trust)
        if hidden.sum((1, 2, 3)).max() < _MISLEADING:
            break
    if trust is not None:
        seen *= stacking_weight(trust, frames.shape[-2:]) + 1e-3  # better than a frame that saw nothing
    image, noise, count, deviations = _average(registered, seen)
    return StillStack(image, noise, flow, nodes, count, usual, trust), deviations
