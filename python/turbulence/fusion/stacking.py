"""The mean of registered frames, and how the frames scatter about it."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from turbulence.fusion.lucky import lucky_detail
from turbulence.fusion.outliers import FEWEST, GUIDING, consensus, distrust, leftovers, outliers, stacking_weight
from turbulence.motion.registration import RegistrationSettings, register, weighted_mean
from turbulence.optics.resampling import displace, in_view
from turbulence.signal.cells import to_cells
from turbulence.signal.colour import to_opponent
from turbulence.signal.filters import Nodes, luma, smooth, squared_slope

CHUNK = 10  # frames resampled at a time, to bound memory
_MISLEADING = 32  # cells; with so many outliers, a frame is registered again without them
_CACHED = 1 << 20  # values filtered at a time
_ALONE = 2.0  # a lone frame's error is doubted this much more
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
    lucky: Tensor  # (1, H, W): its `lucky_detail`
    usual: Tensor  # (1, h, w): a frame's usual distance from the stack, at cells
    trust: Tensor | None  # (T, 1, h, w): less than 1 at cells where something hides the scene from a frame

    @property
    def alone(self) -> Tensor:
        """1 where the stack is a single frame, and 0 where it has two or more."""
        return _alone(self.count)

    def seen(self, dense: Tensor) -> Tensor:
        return in_view(dense) * (1 if self.trust is None else stacking_weight(self.trust, dense.shape[-2:]))


def fine_variance(deviations: Tensor) -> Tensor:
    """The local variance of the white noise that would have the fine detail of (T, C, H, W) deviations.

    Noise matters where the blur has left little signal, which is at fine scales.
    """
    squares = torch.zeros_like(deviations[0])
    for chunk in deviations.split(max(_CACHED // deviations[0].numel(), 1)):
        squares += smooth(chunk, _HIGH_PASS).sub_(chunk).square_().sum(0)
    return smooth(squares, 2) / (len(deviations) * _HIGH_PASS_GAIN)


def _resample(frames: Tensor, flow: Tensor, nodes: Nodes) -> tuple[Tensor, Tensor]:
    registered, seen = torch.empty_like(frames), torch.empty_like(frames[:, :1])
    for start in range(0, len(frames), CHUNK):
        chunk = slice(start, start + CHUNK)
        dense = nodes.spread(flow[chunk])
        registered[chunk], seen[chunk] = displace(frames[chunk], dense), in_view(dense)
    return registered, seen


def _alone(count: Tensor) -> Tensor:
    return (2 - count).clamp(0, 1)


def _average(registered: Tensor, seen: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The weighted mean, its noise, the weights' sum, and the deviations. It works in place."""
    count, image = seen.add_(1e-5).sum(0), weighted_mean([(registered, seen)])
    deviations = to_opponent(registered.sub_(image).mul_(seen))
    variance = fine_variance(deviations)
    noise = variance * len(seen) / (count * (count - 1).clamp(min=0.1))
    # A frame that is alone has nothing to disagree with. Elsewhere frames disagree in step with the slope.
    slope = smooth(squared_slope(luma(image), 1), 2)
    guess = _ALONE * variance.mean((1, 2), keepdim=True) * (1 + slope / (slope.mean() + 1e-12))
    return image, noise.lerp(guess, _alone(count)), count, deviations


def stack_frames(frames: Tensor, settings: RegistrationSettings) -> tuple[Stack, Tensor]:
    """The stack of (T, C, H, W) frames, and each registered frame's deviation from it, in opponent colours."""
    flow, nodes = register(frames, settings)
    image, noise, _, deviations = _average(*_resample(frames, flow, nodes))
    return Stack(image, noise, flow, nodes), deviations


def _trusted(seen: Tensor, trust: Tensor | None) -> Tensor:
    """A frame that is not trusted is still better than one that saw nothing."""
    return seen if trust is None else (stacking_weight(trust, seen.shape[-2:]) + 1e-3).mul_(seen)


def _find_outliers(registered: Tensor, seen: Tensor, trust: Tensor | None) -> tuple[Tensor, Tensor]:
    """The mask of those that are not yet known, and a frame's usual distance from the scene."""
    cells, clear = to_cells(registered), to_cells(seen) * (1 if trust is None else trust) > 0.9
    scene, usual = consensus(cells, clear)
    known = torch.zeros_like(clear) if trust is None else trust < GUIDING / 2
    hidden = outliers(cells, clear & (clear.sum(0) >= FEWEST), scene, usual, wary=bool(known.any()))
    if known.any():
        hidden |= leftovers(registered, weighted_mean([(registered, _trusted(seen, trust) + 1e-5)]), clear, known)
    return hidden, usual


def stack_still(
    frames: Tensor, settings: RegistrationSettings, shifts: Tensor, trust: Tensor | None
) -> tuple[StillStack, Tensor]:
    """`stack_frames` with `register`'s options, less any further outliers that show once the frames are registered."""
    flow, nodes = register(frames, settings, shifts, trust)
    registered, seen = _resample(frames, flow, nodes)
    hidden, usual = _find_outliers(registered, seen, trust)
    trust = distrust(trust, hidden)
    if trust is not None and (misled := hidden.sum((1, 2, 3)) >= _MISLEADING).any():
        reference = weighted_mean([(registered, _trusted(seen, trust) + 1e-5)])
        thorough = replace(settings, quick_steps=(settings.steps,) * 3)
        flow[misled], _ = register(frames[misled], thorough, shifts[misled], trust[misled], reference)
        flow -= flow.mean(0) - shifts.mean(0)[:, None, None]
        del registered, seen
        registered, seen = _resample(frames, flow, nodes)
        hidden, usual = _find_outliers(registered, seen, trust)
        trust = distrust(trust, hidden)
    image, noise, count, deviations = _average(registered, _trusted(seen, trust))
    lucky = lucky_detail(to_opponent(image)[:1], deviations[:, :1])
    return StillStack(image, noise, flow, nodes, count, lucky, usual, trust), deviations
