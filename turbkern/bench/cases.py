"""The problems that are timed: their inputs, and the least work that each needs."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import turbkern

SIZES = ((64, 64), (256, 256), (243, 301), (512, 512), (1080, 1920))


@dataclass(frozen=True)
class Problem:
    """One call: op(*tensors, **options), with gradients for the tensors that require them."""

    op: str
    size: tuple[int, int]
    tensors: dict[str, Tensor]
    options: dict[str, Any]
    flops: tuple[float, float]  # forward, backward

    def call(self, function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
        return function(**dict(zip(self.tensors, tensors, strict=True)), **self.options)

    def ours(self, *tensors: Tensor) -> Tensor:
        return self.call(getattr(turbkern, self.op), *tensors)


def _smooth_flow(count: int, size: tuple[int, int], rms: float) -> Tensor:
    """Independent shifts every 32 pixels. A quarter of a step off a binary grid, they are exact and never whole."""
    flow = F.interpolate(
        rms * torch.randn(count, 2, *turbkern.node_count(size, 32)), size, mode="bicubic", align_corners=True
    )
    return ((64 * flow).round() + 0.25) / 64


def basis_conv(
    size: tuple[int, int],
    frames: int = 1,
    channels: int = 3,
    functions: int = 100,
    taps: int = 33,
    spacing: int = 16,
    scatter: bool = False,
    padding_mode: str = "zeros",
) -> Problem:
    """The basis is fixed. Zero padding is the one kind that every peer can do."""
    weights = torch.randn(frames, functions, *turbkern.node_count(size, spacing)) / functions**0.5
    tensors = {
        "image": torch.rand(frames, channels, *size).requires_grad_(),
        "weights": weights.requires_grad_(),
        "basis": torch.randn(functions, taps, taps) / taps,
    }
    # The cheaper route's multiply-adds, with the FFTs counted as free.
    pixels = tensors["image"].numel()
    per_node = pixels * 4 * taps * (1 + taps / 2 / spacing) + weights.numel() * taps**2
    products = min(per_node, pixels * 2 * taps * functions)
    options = {"spacing": spacing, "scatter": scatter, "padding_mode": padding_mode}
    return Problem("basis_conv", size, tensors, options, (2 * products, 4 * products))


def warp(size: tuple[int, int], frames: int = 0, channels: int = 3, mode: str = "bicubic", rms: float = 2.0) -> Problem:
    """One image under many flows: by default 20, or 4 from a megapixel up."""
    frames = frames or (20 if math.prod(size) < 10**6 else 4)
    image, flow = torch.rand(1, channels, *size), _smooth_flow(frames, size, rms)
    products = frames * image.numel() * {"nearest": 1, "bilinear": 4}.get(mode, 16)
    tensors = {"image": image.requires_grad_(), "flow": flow.requires_grad_()}
    return Problem("warp", size, tensors, {"mode": mode}, (2 * products, 4 * products))


def factored_sample(size: tuple[int, int], features: int = 32, spacing: int = 4, times: int = 5) -> Problem:
    """One frame's displaced pixels, from a plane with a node every `spacing` pixels."""
    y, x = torch.meshgrid(torch.arange(size[0]), torch.arange(size[1]), indexing="ij")
    xy = (torch.stack([x, y]) + _smooth_flow(1, size, 2)[0]) / spacing
    coords = torch.stack([*xy, torch.full(size, 0.3 * (times - 1))], -1)
    tensors = {
        "plane": torch.randn(features, *turbkern.node_count(size, spacing)),
        "line": torch.randn(features, times),
    }
    tensors = {name: tensor.requires_grad_() for name, tensor in (tensors | {"coords": coords}).items()}
    products = math.prod(size) * features * 7
    return Problem("factored_sample", size, tensors, {}, (2 * products, 4 * products))


def psd_sample(size: tuple[int, int], frames: int = 0, modes: int = 19, band: int = 33, spacing: int = 16) -> Problem:
    """The lowest frequencies of a grid twice the image's size, for 4 frames, or 1 from a megapixel up."""
    frames = frames or (4 if math.prod(size) < 10**6 else 1)
    cycles, nodes = torch.arange(band, dtype=torch.float64) - band // 2, turbkern.node_count(size, spacing)
    tensors = {
        "amplitude": (torch.rand(modes, band, band) / band).requires_grad_(),
        "noise": torch.randn(frames, modes, band, band).requires_grad_(),
        "fy": cycles / (2 * size[0]),
        "fx": cycles / (2 * size[1]),
        "mixing": torch.randn(modes, modes) / modes**0.5,
    }
    products = frames * modes * nodes[1] * (2 * band * (band + nodes[0]) + modes * nodes[0])
    return Problem("psd_sample", size, tensors, {"size": nodes, "spacing": spacing}, (2 * products, 2 * products))


@dataclass(frozen=True)
class Case:
    name: str
    make: Callable[..., Problem]
    settings: dict[str, Any] = field(default_factory=dict)
    sizes: tuple[tuple[int, int], ...] = SIZES

    def problem(self, size: tuple[int, int], device: torch.device) -> Problem:
        with torch.random.fork_rng(devices=[]):
            torch.random.default_generator.manual_seed(0)
            problem = self.make(size, **self.settings)
        for name, tensor in problem.tensors.items():
            problem.tensors[name] = tensor.detach().to(device).requires_grad_(tensor.requires_grad)
        return problem


CASES = {
    case.name: case
    for case in (
        Case("gather", basis_conv),
        Case("scatter", basis_conv, {"scatter": True}),
        Case("scatter_reflected", basis_conv, {"scatter": True, "padding_mode": "reflection"}, ((256, 256),)),
        Case("gather_dense", basis_conv, {"spacing": 1}),
        Case("warp", warp),
        Case("factored_sample", factored_sample),
        Case("factored_sample_wide", factored_sample, {"features": 128, "spacing": 1}, ((256, 256),)),
        Case("psd_sample", psd_sample),
    )
}
