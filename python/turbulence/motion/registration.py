"""Dense registration of frames to their own mean geometry, coarse to fine, on any device."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from turbkern import flow_equations, resample, solve_flow, warp_sum
from turbulence.motion.shifts import large_shifts
from turbulence.signal.cells import from_cells
from turbulence.signal.filters import Nodes, luma, smooth

SHAKEN = 2.5  # pixels rms of whole-frame motion, past which it is the camera's
_MIRROR, _MIRROR_IF_SHAKEN = 6.0, 1.5  # pixels past a border that count towards the reference
_OWN_MISMATCH = 1 / 3  # how far a frame's own mismatch at a place counts, beside all the frames'
_LEAST_WEIGHT = 1e-3  # of a frame in the reference
_USUAL_STRAIN = 0.05  # the flow's change per pixel


@dataclass(frozen=True)
class RegistrationSettings:
    """The blur estimator reads what these leave unregistered, so it has to be trained again for other values."""

    spacing: int = 4
    """Pixels between the flow's nodes."""
    stiffness: float = 12.0
    """The price of a bend in the flow, in units of the frames' mismatch. Less follows rougher tilt, and noise."""
    steps: int = 4
    """Gauss-Newton steps at each scale."""
    quick_steps: tuple[int, int, int] = (1, 2, 2)
    """The same towards a given reference: at full scale, at half, and at each smaller one."""
    presmoothing: float = 0.5
    """Pixels. Keeps the flow from following noise and speckle."""
    band: tuple[float, float] = (0.7, 1.8)
    """The last steps match only the detail between Gaussians of these widths in pixels. It is what deconvolution will
    amplify, and a lopsided blur moves the coarser part elsewhere."""
    band_steps: int = 3
    """At most so many, at full scale. The others find the large motion that fine detail alone would mistake."""
    band_stiffness: float = 9.0
    """`stiffness` in those steps."""
    evenness: float = 0.2
    """Those steps trust a place as far as the frames agree there, up to 1 / this times as far as the average one."""
    coarsest: int = 24
    """The shorter side, in pixels, of the smallest scale."""


def membrane(flow: Tensor) -> Tensor:
    """The gradient of half the sum of squared differences between neighbouring nodes."""
    gradient = torch.zeros_like(flow)
    for axis in (-2, -1):
        steps = flow.diff(dim=axis)
        gradient.narrow(axis, 1, steps.shape[axis]).add_(steps)
        gradient.narrow(axis, 0, steps.shape[axis]).sub_(steps)
    return gradient


def weighted_mean(parts: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
    """Of all the frames in some pairs of (T, C, H, W) frames and their (T, 1, H, W) weights."""
    pairs = [pair for frames, weights in parts for pair in zip(frames, weights, strict=True)]
    total, count = map(torch.zeros_like, pairs[0])
    for frame, weight in pairs:
        total.addcmul_(frame, weight)
        count += weight
    return total.div_(count)


def flow_step(
    flow: Tensor, slope: Tensor, pull: Tensor, weight: Tensor | float, nodes: Nodes, stiffness: Tensor | float
) -> Tensor:
    """The Gauss-Newton step of an elastic flow (T, 2, h, w).

    `slope` (T or 1, 2, H, W) is how the pictures change with the flow, `weight` is each pixel's in the squared
    mismatch, and `pull` (T, 2, h, w) is minus that mismatch's gradient.
    """
    weighted = slope * weight
    across = nodes.collect(weighted[:, :1] * slope[:, 1:])
    curvature = torch.cat([nodes.collect(weighted.mul_(slope)), across], 1)
    return _solve(curvature, pull, flow, stiffness if isinstance(stiffness, Tensor) else flow.new_full((), stiffness))


def _solve(curvature: Tensor, pull: Tensor, flow: Tensor, stiffness: Tensor) -> Tensor:
    return solve_flow(curvature, pull, flow, stiffness).clamp_(-1, 1)  # a slope holds for about a pixel


def double_flow(flow: Tensor, coarse: Nodes, fine: Nodes) -> Tensor:
    """The same flow at the next finer scale."""
    continued = F.pad(2 * flow, (0, 1, 0, 1), "replicate")  # the last fine node may lie past the last coarse one
    return resample(continued, fine.shape, fine.spacing / (2 * coarse.spacing))


def bend_price(variance: Tensor, slope: Tensor, flow: Tensor, nodes: Nodes) -> Tensor:
    """A stiffness of 1 for a mismatch of that variance. It is less where the flow has proved rough, as under water."""
    bends = flow.diff(dim=-1).square_().sum() + flow.diff(dim=-2).square_().sum()
    strain = (bends / (2 * flow.numel())).sqrt() / nodes.spacing
    strain = torch.where(strain > 1e-5, strain.clamp(min=0.01), 2 * _USUAL_STRAIN)
    return (variance + 1e-4 * slope.square().mean() + 1e-12) * (_USUAL_STRAIN / strain) ** 1.5


def _refine(
    pictures: Tensor,
    flow: Tensor,
    nodes: Nodes,
    mirror: float,
    trust: Tensor | None,
    reference: Tensor | None,
    stiffness: float,
    evenness: float | None,
) -> Tensor:
    """One step towards the reference, or else towards the pictures' own mean."""
    # Just past a border, a frame's mirror image does less harm than a step in the reference would.
    viewing = trust, nodes.spacing, mirror, _LEAST_WEIGHT
    if reference is None:
        total, count = warp_sum(pictures, flow, *viewing).split(1)
        reference = total / count
    sums = flow_equations(pictures, reference[None], flow, *viewing)
    system, misses, squared_slopes = sums.split([5, 1, 1], 1)
    variance = misses.mean() + 1e-20
    price = stiffness * bend_price(variance, (squared_slopes.sum() / pictures.numel() / 2).sqrt(), flow, nodes)
    if evenness is not None:
        system *= (1 + evenness) / misses.mean(0).lerp(misses, _OWN_MISMATCH).div_(variance).add_(evenness)
    return _solve(system[:, :3], system[:, 3:], flow, price).add_(flow)


def _band_pass(pictures: Tensor, settings: RegistrationSettings) -> Tensor:
    fine, coarse = settings.band
    return smooth(pictures, fine).sub_(smooth(pictures, coarse))


def build_pyramid(pictures: Tensor, settings: RegistrationSettings, levels: int | None = None) -> list[Tensor]:
    """The brightness at full scale, at half, and so on."""
    grey = luma(pictures)
    pyramid = [smooth(grey, settings.presmoothing)]
    for level in range(levels - 1 if levels else math.floor(math.log2(min(grey.shape[-2:]) / settings.coarsest))):
        pyramid.append(smooth(pyramid[-1] if level else grey, 1, stride=2))
    return pyramid


def register(
    frames: Tensor,
    settings: RegistrationSettings,
    shifts: Tensor | None = None,
    trust: Tensor | None = None,
    reference: Tensor | None = None,
) -> tuple[Tensor, Nodes]:
    """Flows (T, 2, h, w) and their nodes. Warped by them the frames stand still; over the frames they average zero.

    Args:
        shifts: The camera's motion as constant flows (T, 2), if it is known. The flows then have their mean.
        trust: The weight (T, 1, h, w) of each frame's cells once it is warped.
        reference: A (C, H, W) picture to lay the frames on, whatever the flows' mean. It takes fewer steps.
    """
    pyramid = build_pyramid(frames, settings)
    references = [None] * len(pyramid) if reference is None else build_pyramid(reference, settings)
    grids = [
        Nodes(pictures.shape[-2:], settings.spacing // (2 if level else 1)) for level, pictures in enumerate(pyramid)
    ]
    mirror = _MIRROR_IF_SHAKEN if shifts is not None and shifts.square().mean() > SHAKEN**2 else _MIRROR
    if shifts is None:
        finer = pyramid[-2:]  # the coarsest scale is too small to match whole frames on
        shifts = large_shifts(finer[0]) * 2 ** (len(pyramid) - len(finer))
        shifts = shifts - shifts.mean(0)
    shifts = shifts[..., None, None]

    flow = (shifts / 2 ** (len(pyramid) - 1)).expand(-1, -1, *grids[-1].shape)
    for level in reversed(range(len(pyramid))):
        nodes, stride = grids[level], 2**level
        weight = None if trust is None else from_cells(trust, frames.shape[-2:], stride)
        steps = settings.steps if reference is None else settings.quick_steps[min(level, 2)]
        pictures, target, stiffness, evenness = pyramid[level], references[level], settings.stiffness, None
        for step in range(steps):
            if level == 0 and step == max(steps - settings.band_steps, 0):
                pictures = _band_pass(pictures, settings)
                target = None if target is None else _band_pass(target, settings)
                stiffness, evenness = settings.band_stiffness, settings.evenness
            flow = _refine(pictures, flow, nodes, mirror, weight, target, stiffness, evenness)
            if reference is None:
                flow -= flow.mean(0) - shifts.mean(0) / stride
        if level:
            flow = double_flow(flow, nodes, grids[level - 1])
    return flow, grids[0]
