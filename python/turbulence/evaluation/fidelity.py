"""PSNR and SSIM, and the alignment that forgives the frames' mean tilt."""

import torch
from torch import Tensor

from turbkern import warp
from turbulence.errors import InputError
from turbulence.fitting.filters import Nodes, luma, slopes, smooth
from turbulence.fitting.registration import flow_step
from turbulence.pixels import Kind, Pictures, as_float, as_tensor


def _pair(picture: Pictures, truth: Pictures) -> tuple[Tensor, Tensor]:
    a, b = as_float(as_tensor(picture)), as_float(as_tensor(truth))
    if a.shape != b.shape:
        raise InputError(f"the picture is {tuple(picture.shape)}, but the truth is {tuple(truth.shape)}")
    return a, b.to(a.device)


def psnr(picture: Pictures, truth: Pictures) -> float:
    """Peak signal to noise ratio in dB, with white as the peak.

    >>> round(psnr(torch.full((1, 4, 4), 0.1), torch.zeros(1, 4, 4)))
    20
    """
    a, b = _pair(picture, truth)
    return -10 * (a - b).square().mean().log10().item()


def ssim(picture: Pictures, truth: Pictures) -> float:
    """Structural similarity (Wang et al. 2004) under a Gaussian window of 1.5 pixels, where the window fits."""
    a, b = _pair(picture, truth)
    mean_a, mean_b, aa, bb, ab = smooth(torch.stack([a, b, a * a, b * b, a * b]), 1.5)[..., 5:-5, 5:-5]
    product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
    brightness = (2 * product + 0.01**2) / (squares + 0.01**2)
    structure = (2 * (ab - product) + 0.03**2) / (aa + bb - squares + 0.03**2)
    return (brightness * structure).mean().item()


def align(picture: Pictures, truth: Pictures) -> Pictures:
    """The picture after the one smooth warp that best lays it on the truth.

    The mean of a few frames' tilts is itself a warp, which no method can see and no viewer minds.
    """
    a, b = _pair(picture, truth)
    nodes = Nodes(a.shape[-2:], 8, a.device)
    flow = a.new_zeros(1, 2, *nodes.shape)
    for sigma in (3.0, 1.5, 0.8):
        moving, fixed = (smooth(luma(picture[None]), sigma) for picture in (a, b))
        for _ in range(4):
            moved = warp(moving, nodes.spread(flow), mode="catmull_rom")
            slope = slopes(moved + fixed) / 2
            stiffness = 10 * slope.square().mean() + 1e-10
            flow = flow + flow_step(flow, slope, nodes.collect(slope * (fixed - moved)), 1.0, nodes, stiffness)
    return Kind.of(picture).export(warp(a[None], nodes.spread(flow))[0])
