"""What each op is compared with. A peer takes the problem's tensors in order, and must give the same result."""

import functools
import importlib.util
import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from turbkern import reference
from turbkern.bench.cases import Problem
from turbkern.bench.peers_conv import ConvPeers

Function = Callable[..., Tensor]
Makers = dict[str, Callable[[], Function]]

OURS = "turbkern"
NAMES = (
    *("torch-direct", "torch-fft", "torch-tiled", "torch-index", "torch-matmul", "grid_sample"),
    *("compiled", "deepinv-product", "deepinv-tiled", "cv2.remap"),
)


def _compile(function: Function) -> Function:
    torch.compiler.reset()
    return torch.compile(function, dynamic=False)


def _basis_conv(problem: Problem) -> Makers:
    conv, pixels = ConvPeers(problem), math.prod(problem.size)
    on_cpu = problem.tensors["image"].is_cpu
    makers: Makers = {}
    # On a CPU, a convolution with each function takes many seconds beyond these sizes, and is never the best peer.
    if pixels <= 256**2 or not on_cpu:
        makers["torch-direct"] = lambda: conv.direct
    if pixels <= 512**2 or not on_cpu:
        makers["torch-fft"] = conv.fft
    if conv.can_tile:
        makers["torch-tiled"] = lambda: conv.tiled
    if makers:
        makers["compiled"] = lambda: _compile(conv.tiled if conv.can_tile else conv.fft())
    if importlib.util.find_spec("deepinv"):
        if "torch-direct" in makers:
            makers["deepinv-product"] = conv.deepinv_product
        if conv.can_tile and conv.radius <= conv.spacing:  # It trims the radius off our margin of one spacing.
            makers["deepinv-tiled"] = conv.deepinv_tiled
    return makers


def _warp(problem: Problem) -> Makers:
    (height, width), mode, device = problem.size, problem.options["mode"], problem.tensors["flow"].device
    scale = torch.tensor([2 / (width - 1), 2 / (height - 1)], device=device)
    axes = torch.arange(width, device=device), torch.arange(height, device=device)
    identity = torch.stack(torch.meshgrid(*axes, indexing="xy"), -1) * scale - 1

    def by_grid_sample(image: Tensor, flow: Tensor) -> Tensor:
        grid = torch.addcmul(identity, flow.permute(0, 2, 3, 1), scale)
        return F.grid_sample(image.expand(len(flow), -1, -1, -1), grid, mode, "reflection", align_corners=True)

    if mode in ("catmull_rom", "lanczos"):
        return {"torch-index": lambda: functools.partial(reference.warp, mode=mode)}
    makers: Makers = {"grid_sample": lambda: by_grid_sample, "compiled": lambda: _compile(by_grid_sample)}
    frames, channels = len(problem.tensors["flow"]), problem.tensors["image"].shape[1]
    near = problem.tensors["flow"].abs().max() < min(problem.size)  # OpenCV's cubic mirrors a far pixel differently.
    if device.type == "cpu" and near and frames == 1 and channels <= 4 and importlib.util.find_spec("cv2"):
        makers["cv2.remap"] = functools.partial(_remap, problem)
    return makers


def _remap(problem: Problem) -> Function:
    """Its interleaved image and its maps are made in advance, and its result stays interleaved."""
    import cv2

    cv2.setNumThreads(torch.get_num_threads())
    (image,), ((dx, dy),) = (tensor.detach() for tensor in problem.tensors.values())
    pixels = image.permute(1, 2, 0).contiguous().numpy()
    x, y = (dx + torch.arange(dx.shape[1])).numpy(), (dy + torch.arange(dy.shape[0])[:, None]).numpy()
    mode = {"nearest": cv2.INTER_NEAREST, "bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}[
        problem.options["mode"]
    ]

    def remap(*_: Tensor) -> Tensor:
        out = cv2.remap(pixels, x, y, mode, borderMode=cv2.BORDER_REFLECT_101)
        return torch.from_numpy(out.reshape(1, *problem.size, -1)).permute(0, 3, 1, 2)

    return remap


def _by_reference(problem: Problem) -> Makers:
    function = functools.partial(problem.call, getattr(reference, problem.op))
    return {"torch-matmul" if problem.op == "resample" else "torch-index": lambda: function}


def _factored_sample(problem: Problem) -> Makers:
    (_, height, width), line = problem.tensors["plane"].shape, problem.tensors["line"]
    scale = 2 / line.new_tensor([width - 1, height - 1, line.shape[1] - 1])

    def by_grid_sample(plane: Tensor, line: Tensor, coords: Tensor) -> Tensor:
        grid = coords[None] * scale - 1
        in_space = F.grid_sample(plane[None], grid[..., :2], padding_mode="border", align_corners=True)
        in_time = F.grid_sample(line[None, :, None], F.pad(grid[..., 2:], (0, 1)), "bilinear", "border", True)
        return (in_space * in_time)[0].permute(1, 2, 0)

    makers: Makers = {"grid_sample": lambda: by_grid_sample, "compiled": lambda: _compile(reference.factored_sample)}
    if math.prod(problem.size) <= 512**2 or not line.is_cpu:
        makers["torch-index"] = lambda: reference.factored_sample
    return makers


def _psd_sample(problem: Problem) -> Makers:
    shape, (rows, columns), spacing = (
        [2 * side for side in problem.size],
        problem.options["size"],
        problem.options["spacing"],
    )

    def by_full_fft(amplitude: Tensor, noise: Tensor, fy: Tensor, fx: Tensor, mixing: Tensor) -> Tensor:
        """The band within zeros, a real FFT of the doubled grid, and the mixing at the nodes alone."""
        spectrum = noise.new_zeros(*noise.shape[:2], *shape)
        spectrum[:, :, (fy * shape[0]).round().long()[:, None], (fx * shape[1]).round().long()] = amplitude * noise
        y, x = (spacing * torch.arange(count, device=noise.device) for count in (rows, columns))
        mirrored = x > shape[1] // 2  # The real FFT holds these nodes' conjugates.
        sign = 1 - 2 * mirrored
        nodes = torch.fft.rfft2(spectrum)[:, :, y[:, None] * sign, x * sign % shape[1]]
        return torch.einsum("lm,nmij->nlij", mixing, nodes.real - sign * nodes.imag)

    def by_matmul(amplitude: Tensor, noise: Tensor, fy: Tensor, fx: Tensor, mixing: Tensor) -> Tensor:
        return reference.psd_sample(amplitude, noise, fy, fx, (rows, columns), spacing, mixing)

    return {
        "torch-fft": lambda: by_full_fft,
        "torch-matmul": lambda: by_matmul,
        "compiled": lambda: _compile(by_matmul),
    }


def contenders(problem: Problem) -> Makers:
    """Ours, then each peer that applies. A value makes the function when it is called."""
    peers = {"basis_conv": _basis_conv, "warp": _warp, "factored_sample": _factored_sample, "psd_sample": _psd_sample}
    return {OURS: lambda: problem.ours} | peers.get(problem.op, _by_reference)(problem)
