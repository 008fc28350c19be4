"""Frames without their shimmer: each is the mean of what the frames around it show of the same things."""

from dataclasses import dataclass

from torch import Tensor

from turbulence.fitting.filters import Nodes
from turbulence.fitting.registration import RegistrationSettings
from turbulence.fitting.stacking import stack_frames


@dataclass(frozen=True)
class SteadyingSettings:
    registration: RegistrationSettings = RegistrationSettings()  # noqa: RUF009 (frozen)


@dataclass(frozen=True)
class Steadied:
    frames: Tensor  # (T, C, H, W)
    noise: Tensor  # (T, C, H, W): the variance of `frames` in opponent colours
    tilt: Tensor  # (T, 2, h, w): what was taken out
    nodes: Nodes


def steady(frames: Tensor, settings: SteadyingSettings) -> Steadied:
    stack, _ = stack_frames(frames, settings.registration)
    return Steadied(stack.image.expand_as(frames), stack.noise.expand_as(frames), stack.flow, stack.nodes)
