"""Resampling along a flow, and its adjoint."""

from collections.abc import Sequence

import torch
from torch import Tensor

from turbkern import _native, reference
from turbkern._checks import check_choice, check_tensors, shape_error
from turbkern._library import Op
from turbkern._native import MODES, PADDING_MODES
from turbkern._scatter import ScatterSum
from turbkern.reference._indexing import share_frames, working_dtype
from turbkern.reference._sampling import points_nowhere

WEIGHT_BOUND = 4  # on the sum of one pixel's tap weights' magnitudes: 1.97 squared, for lanczos


def warp(image: Tensor, flow: Tensor, mode: str = "bicubic", padding_mode: str = "reflection") -> Tensor:
    """Resample an image: out(p) = image(p + flow(p)), with the values of `grid_sample` at `align_corners=True`.

    Args:
        image: (N, C, Hi, Wi), or (1, C, Hi, Wi) to share one image between all flows.
        flow: (N or 1, 2, H, W), as dx then dy, in pixels.
        mode: `bicubic` (torch's cubic), `catmull_rom` (a cubic that shifts a ramp exactly), `bilinear`, `nearest`
            or `lanczos` (Catmull-Rom on a grid doubled by Lanczos-6, which keeps detail near the Nyquist limit).
        padding_mode: `reflection`, `border` or `zeros`.

    Returns:
        (N, C, H, W). A pixel whose flow is NaN, or infinite under reflection, is NaN and passes no gradient.

    >>> ramp = torch.arange(6.0).expand(1, 1, 6, 6)
    >>> warp(ramp, torch.full((1, 2, 6, 6), 0.25), "catmull_rom")[0, 0, 2, 1:4]
    tensor([1.2500, 2.2500, 3.2500])
    """
    return _op(image, share_frames(image, flow)[1], mode, padding_mode)


def splat(
    image: Tensor,
    flow: Tensor,
    size: Sequence[int] | None = None,
    mode: str = "bicubic",
    padding_mode: str = "reflection",
) -> Tensor:
    """The transpose of `warp`: add each pixel p of an image to the pixels around p + flow(p), with `warp`'s weights.

    Args:
        image: (N or 1, C, H, W).
        flow: (N or 1, 2, H, W). A pixel that `warp` would make NaN adds nothing.
        size: the result's (Hi, Wi); by default the image's own.

    Returns:
        (N, C, Hi, Wi). Its sum over N is the transpose of warping one image by all the flows.

    >>> flow = torch.tensor([0.25, 0.0]).view(1, 2, 1, 1)
    >>> splat(torch.ones(1, 1, 1, 1), flow, (1, 3), "bilinear")
    tensor([[[[0.7500, 0.2500, 0.0000]]]])
    """
    return _splat(*share_frames(image, flow), image.shape[-2:] if size is None else size, mode, padding_mode)


def _check_flow(op: str, image: Tensor, flow: Tensor, mode: str, padding_mode: str) -> None:
    check_choice(op, "mode", mode, MODES)
    check_choice(op, "padding_mode", padding_mode, PADDING_MODES)
    check_tensors(op, {"image": image}, {"flow": flow})
    if flow.ndim != 4 or flow.shape[1] != 2:
        raise shape_error(op, "flow", "(N, 2, H, W)", flow)


def _check_splat(image: Tensor, flow: Tensor, size: Sequence[int], mode: str, padding_mode: str) -> Sequence[int]:
    _check_flow("splat", image, flow, mode, padding_mode)
    count, _, height, width = flow.shape
    if image.ndim != 4 or image.shape[0] != count or image.shape[2:] != flow.shape[2:]:
        raise shape_error("splat", "image", f"({count} or 1, C, {height}, {width}) like flow", image)
    if len(size) != 2 or min(size) < (1 if height * width else 0):
        raise ValueError(f"splat: size must be (H, W) with at least one pixel, got {tuple(size)}")
    return count, image.shape[1], *size


def _check(image: Tensor, flow: Tensor, mode: str, padding_mode: str) -> Sequence[int]:
    _check_flow("warp", image, flow, mode, padding_mode)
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
    return _native.in_rows(image, image.dtype if backend == "cuda" else flow.dtype), flow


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


def _splat_forward(
    backend: str, image: Tensor, flow: Tensor, size: Sequence[int], mode: str, padding_mode: str
) -> Tensor:
    unread = image.new_empty(
        *image.shape[:2], *size, dtype=image.dtype if backend == "cuda" else working_dtype(image.dtype)
    )
    out, _ = _backward(backend, (True, False), image, unread, flow, mode, padding_mode)
    assert out is not None
    return out


def _splat_backward(
    backend: str,
    needs: Sequence[bool],
    grad: Tensor,
    image: Tensor,
    flow: Tensor,
    _: object,
    mode: str,
    padding_mode: str,
) -> Sequence[Tensor | None]:
    d_image = d_flow = None
    if needs[0]:
        d_image = _forward(backend, grad, flow, mode, padding_mode).masked_fill_(points_nowhere(flow, padding_mode), 0)
    if needs[1]:
        _, d_flow = _backward(backend, (False, True), image, grad, flow, mode, padding_mode)
    return d_image, d_flow


_TENSORS, _OPTIONS = ["Tensor image", "Tensor flow"], ["str mode", "str padding_mode"]
_op = Op("warp", _TENSORS, _OPTIONS, _check, reference.warp, _forward, _backward, framed=2).register()
_splat = Op(
    "splat",
    _TENSORS,
    ["SymInt[] size", *_OPTIONS],
    _check_splat,
    reference.splat,
    _splat_forward,
    _splat_backward,
    framed=2,
).register()
