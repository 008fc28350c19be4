"""Resampling along a flow."""

from collections.abc import Sequence

import torch
from torch import Tensor

from turbkern import _native, reference
from turbkern._checks import check_choice, check_tensors, shape_error
from turbkern._library import Op
from turbkern._native import MODES, PADDING_MODES
from turbkern._scatter import ScatterSum
from turbkern.reference._indexing import working_dtype

WEIGHT_BOUND = 4  # on the sum of one pixel's tap weights' magnitudes: 1.97 squared, for lanczos


def warp(image: Tensor, flow: Tensor, mode: str = "bicubic", padding_mode: str = "reflection") -> Tensor:
    """Resample an image: out(p) = image(p + flow(p)), with the values of `grid_sample` at `align_corners=True`.

    Args:
        image: (N, C, Hi, Wi), or (1, C, Hi, Wi) to share one image between all flows.
        flow: (N, 2, H, W), as dx then dy, in pixels.
        mode: `bicubic` (torch's cubic), `catmull_rom` (a cubic that shifts a ramp exactly), `bilinear`, `nearest`
            or `lanczos` (Catmull-Rom on a grid doubled by Lanczos-6, which keeps detail near the Nyquist limit).
        padding_mode: `reflection`, `border` or `zeros`.

    Returns:
        (N, C, H, W). A pixel whose flow is NaN, or infinite under reflection, is NaN and passes no gradient.

    >>> ramp = torch.arange(6.0).expand(1, 1, 6, 6)
    >>> warp(ramp, torch.full((1, 2, 6, 6), 0.25), "catmull_rom")[0, 0, 2, 1:4]
    tensor([1.2500, 2.2500, 3.2500])
    """
    return _op(image, flow, mode, padding_mode)


def _check(image: Tensor, flow: Tensor, mode: str, padding_mode: str) -> Sequence[int]:
    check_choice("warp", "mode", mode, MODES)
    check_choice("warp", "padding_mode", padding_mode, PADDING_MODES)
    check_tensors("warp", {"image": image}, {"flow": flow})
    if flow.ndim != 4 or flow.shape[1] != 2:
        raise shape_error("warp", "flow", "(N, 2, H, W)", flow)
    count, _, height, width = flow.shape
    if image.ndim != 4 or (image.shape[0] != 1 and image.shape[0] != count):
        raise shape_error(
            "warp", "image", f"({count} or 1, C, H, W) for {count} flows" if count != 1 else "(1, C, H, W)", image
        )
    if image.shape[2] * image.shape[3] == 0 and height * width != 0:
        raise shape_error("warp", "image", "at least one pixel high and wide", image)
    return count, image.shape[1], height, width


def _prepare(backend: str, image: Tensor, flow: Tensor) -> tuple[Tensor, Tensor]:
    flow = flow.to(working_dtype(image.dtype))
    return image if backend == "cuda" else image.to(flow.dtype), flow


def _forward(backend: str, image: Tensor, flow: Tensor, mode: str, padding_mode: str) -> Tensor:
    image, flow = _prepare(backend, image, flow)
    out = image.new_empty(flow.shape[0], image.shape[1], *flow.shape[2:])
    _native.call(backend, "warp", MODES.index(mode), PADDING_MODES.index(padding_mode), image=image, flow=flow, out=out)
    return out


def _backward(
    backend: str, needs: Sequence[bool], grad: Tensor, image: Tensor, flow: Tensor, mode: str, padding_mode: str
) -> Sequence[Tensor | None]:
    image, flow = _prepare(backend, image, flow)
    grad = grad.to(image.dtype)
    readers = grad[:, 0].numel() // image.shape[0]
    d_image = ScatterSum(backend, needs[0], image.shape, WEIGHT_BOUND * readers, grad)
    d_flow = torch.empty_like(flow, memory_format=torch.contiguous_format) if needs[1] else None
    _native.call(
        backend,
        "warp",
        MODES.index(mode),
        PADDING_MODES.index(padding_mode),
        image=image,
        flow=flow,
        grad=grad,
        d_image=d_image.sums,
        d_image_scale=d_image.scale,
        d_flow=d_flow,
    )
    return d_image.result(), d_flow


_op = Op(
    "warp",
    ["Tensor image", "Tensor flow"],
    ["str mode", "str padding_mode"],
    _check,
    reference.warp,
    _forward,
    _backward,
).register()
