"""The problems that are timed: their inputs, and the least work that each needs."""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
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


def _off_the_grid(flow: Tensor) -> Tensor:
    """A quarter of a step off a binary grid, shifts are exact and never whole."""
    return ((64 * flow).round() + 0.25) / 64


def _smooth_flow(count: int, size: tuple[int, int], rms: float) -> Tensor:
    """Independent shifts every 32 pixels."""
    nodes = rms * torch.randn(count, 2, *turbkern.node_count(size, 32))
    return _off_the_grid(F.interpolate(nodes, size, mode="bicubic", align_corners=True))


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


def warp(
    size: tuple[int, int],
    frames: int = 0,
    channels: int = 3,
    mode: str = "bicubic",
    rms: float = 2.0,
    noisy: bool = False,
    shared: bool = True,
) -> Problem:
    """By default, one image under 20 flows, or 4 from a megapixel up."""
    frames = frames or (20 if math.prod(size) < 10**6 else 4)
    image = torch.rand(1 if shared else frames, channels, *size)
    flow = _off_the_grid(rms * torch.randn(frames, 2, *size)) if noisy else _smooth_flow(frames, size, rms)
    products = frames * image[0].numel() * {"nearest": 1, "bilinear": 4}.get(mode, 16)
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


def resample(size: tuple[int, int], planes: int = 20, sigma: float = 2.0, step: int = 1) -> Problem:
    """A Gaussian mean around every `step`-th pixel."""
    image, out = torch.rand(planes, *size).requires_grad_(), [-(-side // step) for side in size]
    products = planes * out[0] * (size[1] + out[1]) * 8 * sigma
    options = {"size": out, "step": step, "kernel": "gaussian", "width": sigma}
    return Problem("resample", size, {"image": image}, options, (2 * products, 2 * products))


def warp_sum(size: tuple[int, int], frames: int = 20, spacing: int = 4) -> Problem:
    """Grey frames under smooth flows of 2 pixels rms."""
    nodes = turbkern.node_count(size, spacing)
    flow = _smooth_flow(frames, (nodes[0] * spacing, nodes[1] * spacing), 2)[..., ::spacing, ::spacing].contiguous()
    tensors = {"frames": torch.rand(frames, 1, *size), "flow": flow}
    return Problem("warp_sum", size, tensors, {"spacing": spacing}, (2 * 17 * frames * math.prod(size), 0))


def flow_equations(size: tuple[int, int], frames: int = 20, spacing: int = 4) -> Problem:
    stack = warp_sum(size, frames, spacing)
    tensors = {"frames": stack.tensors["frames"], "reference": torch.rand(1, 1, *size), "flow": stack.tensors["flow"]}
    return Problem("flow_equations", size, tensors, stack.options, (2 * 37 * frames * math.prod(size), 0))


def solve_flow(size: tuple[int, int], frames: int = 20, spacing: int = 4, steps: int = 8) -> Problem:
    nodes = turbkern.node_count(size, spacing)
    tensors = {
        "curvature": torch.rand(frames, 3, *nodes) + torch.tensor([1.0, 1.0, 0.0]).view(3, 1, 1),
        "pull": torch.randn(frames, 2, *nodes),
        "flow": torch.randn(frames, 2, *nodes),
        "stiffness": torch.tensor(3.0),
    }
    return Problem("solve_flow", size, tensors, {"steps": steps}, (2 * 26 * steps * frames * math.prod(nodes), 0))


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


_SMALL, _SMALL_AND_LARGE = ((256, 256),), ((256, 256), (1080, 1920))
CASES = {
    case.name: case
    for case in (
        Case("gather", basis_conv),
        Case("scatter", basis_conv, {"scatter": True}),
        Case("scatter_reflected", basis_conv, {"scatter": True, "padding_mode": "reflection"}, _SMALL),
        Case("gather_dense", basis_conv, {"spacing": 1}),
        Case("gather_narrow", basis_conv, {"functions": 16, "taps": 5, "spacing": 1}, _SMALL),
        Case("gather_wide", basis_conv, {"functions": 16, "taps": 65, "spacing": 1}, _SMALL),
        Case("gather_wide_fine", basis_conv, {"functions": 16, "taps": 65, "spacing": 4}, _SMALL),
        Case("gather_fine", basis_conv, {"functions": 16, "spacing": 4}, _SMALL),
        Case("warp", warp),
        Case("warp_one", warp, {"frames": 1}, _SMALL_AND_LARGE),
        Case("warp_noisy", warp, {"frames": 1, "rms": 100, "noisy": True}, _SMALL),
        Case("bilinear", warp, {"frames": 1, "mode": "bilinear"}, _SMALL_AND_LARGE),
        Case("bilinear_far", warp, {"frames": 1, "mode": "bilinear", "rms": 30}, _SMALL),
        Case("bilinear_noisy", warp, {"frames": 1, "mode": "bilinear", "rms": 20, "noisy": True}, _SMALL),
        Case("nearest", warp, {"frames": 1, "mode": "nearest"}, _SMALL),
        Case("lanczos", warp, {"frames": 1, "mode": "lanczos"}, _SMALL_AND_LARGE),
        Case("factored_sample", factored_sample),
        Case("factored_sample_wide", factored_sample, {"features": 128, "spacing": 1}, _SMALL),
        Case("psd_sample", psd_sample),
        *(Case(make.__name__, make, {}, _SMALL_AND_LARGE) for make in (resample, warp_sum, flow_equations, solve_flow)),
    )
}

_CHOICES: dict[Callable[..., Problem], dict[str, Sequence[Any]]] = {
    basis_conv: {
        "frames": (1, 2, 4),
        "channels": (1, 3, 4),
        "functions": (1, 4, 16, 48),
        "taps": (3, 5, 9, 17, 33, 65),
        "spacing": (1, 2, 4, 8, 16, 64),
        "scatter": (False, True),
    },
    warp: {
        "frames": (1, 2, 8),
        "channels": (1, 2, 3, 16),
        "mode": ("bicubic", "bilinear", "nearest"),
        "rms": (0.3, 2, 30, 100),
        "noisy": (False, True),
        "shared": (False, True),
    },
}


def draw(count: int, seed: int) -> Iterator[Case]:
    """Cases of `warp` and `basis_conv` in turn, at random settings and sizes. A name gives what `--set` needs."""
    generator = random.Random(seed)
    for _, make in zip(range(count), itertools.cycle(reversed(_CHOICES)), strict=False):
        settings = {name: generator.choice(choices) for name, choices in _CHOICES[make].items()}
        name = " ".join(["warp" if make is warp else "gather", *(f"{key}={value}" for key, value in settings.items())])
        yield Case(name, make, settings, ((generator.randint(256, 400), generator.randint(256, 400)),))
