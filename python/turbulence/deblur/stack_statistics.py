"""What of a still's stack is due to turbulence. The blur's estimate must count no camera shake, holes or noise."""

import torch
from torch import Tensor

from turbulence.fusion.stacking import Stack, StillStack
from turbulence.signal.colour import to_opponent
from turbulence.signal.filters import Nodes, ramp, smooth, squared_slope
from turbulence.signal.spectra import power_curve

_LEAST_SNR = 1.0  # detail must be this many times the noise to count
_LUCKIEST = 3.0
_MOST_TRIMMED = 12  # parts of a side, of which each border may lose one
_CALM, _TURBULENT = 0.045, 0.07  # pixels of shimmer
_SMOOTHED_NOISE = 0.08  # the share of white noise's variance that a Gaussian of 1 pixel passes
_AIR_AT_MOST, _AIR_USUALLY = 2.5, 1.2  # how far the air moves a whole tile, relative to how far it bends it


def filled_deviations(deviations: Tensor, stack: Stack) -> Tensor:
    """(T, C, H, W) deviations' brightness, with the variance that a frame didn't see taken from others. Holes would
    pass for frames that agree exactly."""
    filled = own = deviations[:, :1]
    missing = unseen = (1 - stack.seen(stack.nodes.spread(stack.flow)).square_()).clamp_(min=0).sqrt_()
    for lag in (len(own) // 2, len(own) // 4, -len(own) // 4, 1):
        filled, missing = filled.addcmul(missing, own.roll(lag, 0)), missing * unseen.roll(lag, 0)
    return filled


def turbulent_tilt(flow: Tensor) -> Tensor:
    """(T, 2, h, w) flows about their mean, with no more motion of whole frames than turbulence would cause."""
    flow = flow - flow.mean(0)
    whole = flow.mean((2, 3), keepdim=True)
    bend, motion = ((part.square().mean() + 1e-12).sqrt() for part in (flow - whole, whole))
    shaken = (motion / bend / _AIR_AT_MOST - 1).clamp(0, 0.5) * 2
    return flow - whole * shaken * (1 - _AIR_USUALLY * bend / motion)


def well_seen(stack: Stack, tilt: Tensor, deviations: Tensor) -> tuple[Stack, Tensor]:
    """The stack with `tilt` as its flow, and the deviations, without the borders that a shake took out of view."""
    spacing, shake = stack.nodes.spacing, stack.flow.mean((2, 3)).square().mean().sqrt().item()
    nodes = int(min(shake, min(deviations.shape[-2:]) / _MOST_TRIMMED) / spacing)

    def trim(values: Tensor, by: int = nodes * spacing) -> Tensor:
        return values[..., by : -by or None, by : -by or None]

    image = trim(stack.image)
    return Stack(image, trim(stack.noise), trim(tilt, nodes), Nodes(image.shape[-2:], spacing)), trim(deviations)


def detail_and_noise(stack: Stack) -> Tensor:
    """The radial power spectra (2, RINGS) of a stack's brightness without its noise, and of that noise."""
    power, noise = power_curve(to_opponent(stack.image)[None, :1])[0], stack.noise[0].mean()
    return torch.stack([(power - noise).clamp(min=0), noise.expand_as(power)])


def for_luckier(mtf: Tensor, typical: Tensor, lucky: Tensor) -> Tensor:
    """From the MTF of a stack of typical frames, that of a stack of lucky ones, by their `detail_and_noise`."""
    floor = _LEAST_SNR * (typical[1] + lucky[1]) + 1e-12
    gain = ((lucky[0] + floor) / (typical[0] + floor)).sqrt()
    return (mtf * (gain / gain[:2].mean()).cummax(0).values.clamp(1, _LUCKIEST)).minimum(mtf.clamp(min=1))


def shimmer(stack: StillStack, tilt: Tensor, deviations: Tensor) -> Tensor:
    """How far the air seems to move a tile's edges, as a weighted square in pixels, and that weight: (2,).

    It counts the bending that registration took out and the change that it left, but not noise.
    """
    slope = squared_slope(to_opponent(stack.image)[:1], 1)
    change = smooth(deviations[:, 0], 1).square_().mean(0) - _SMOOTHED_NOISE * stack.noise[0] * stack.count[0]
    bend = stack.nodes.spread((tilt - tilt.mean((2, 3), keepdim=True)).square().mean((0, 1)))
    weight = slope / (slope.mean() + 1e-20)
    return torch.stack([((change - change.median() + bend * slope) * weight).sum(), (slope * weight).sum()])


def turbulent_share(shimmers: Tensor) -> float:
    """From each tile's `shimmer`: 0 for calm air, where sharpening could only do harm, rising to 1."""
    squares, weight = shimmers.sum(0)
    pixels = (squares / (weight + 1e-20)).clamp(min=0).sqrt()
    return float(ramp(pixels, _CALM, _TURBULENT))
