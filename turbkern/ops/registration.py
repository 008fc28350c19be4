"""Sums over frames that are warped by flows at nodes. Neither the warped frames nor the dense flows are ever stored."""

from collections.abc import Sequence

from torch import Tensor

from turbkern import _native
from turbkern import reference as definitions
from turbkern._checks import check_tensors, shape_error
from turbkern._library import Op
from turbkern.reference._indexing import node_count, working_dtype

WIDEST_SPACING = 127  # A GPU's block must hold the pixels of a node.
EQUATIONS = 7


def warp_sum(
    frames: Tensor, flow: Tensor, trust: Tensor | None = None, spacing: int = 1, margin: float = 0, floor: float = 0
) -> Tensor:
    """Stack frames: the sums over n of v_n * frames_n(p + flow_n(p)) and of v_n, with Catmull-Rom's cubic.

    The weight v is trust * clamp(1 + margin + d, 0, 1) + floor, where p + flow(p) lies d pixels inside the frame.
    Beyond its edges a frame is mirrored.

    Args:
        frames: (N, C, H, W).
        flow: (N, 2, h, w), as dx then dy, in pixels. It is bilinear between nodes that lie `spacing` pixels apart.
        trust: (N, 1, H, W), or None for 1.

    Returns:
        (C + 1, H, W): the weighted sums, and then the sum of the weights.

    >>> import torch
    >>> flow = torch.tensor([1.0, 0.0]).view(1, 2, 1, 1).expand(1, 2, 1, 2)
    >>> warp_sum(torch.tensor([[[[5.0, 6.0, 7.0]]]]), flow, spacing=2)[:, 0]
    tensor([[6., 7., 0.],
            [1., 1., 0.]])
    """
    return _warp_sum(frames, flow, trust, spacing, margin, floor)


def flow_equations(
    frames: Tensor,
    reference: Tensor,
    flow: Tensor,
    trust: Tensor | None = None,
    spacing: int = 1,
    margin: float = 0,
    floor: float = 0,
) -> Tensor:
    """The Gauss-Newton equations for the flows that lay grey frames on a reference. `solve_flow` solves them.

    Frames are warped as by `warp_sum`, whose weight is v. Let u be that weight with no margin and no floor, e the
    reference less the warped frame, and (gx, gy) the central differences of their mean.

    Args:
        frames: (N, 1, H, W).
        reference: (N or 1, 1, H, W).

    Returns:
        (N, 7, h, w). Under each node's bilinear weights: the sums of u gx², u gy² and u gx gy, which are the curvature;
        of u gx e and u gy e, which are the pull; the mean of v e²; and the sum of gx² + gy².

    >>> import torch
    >>> ramp = torch.arange(5.0).expand(1, 1, 5, 5)
    >>> flow_equations(ramp, ramp + 0.25, torch.zeros(1, 2, 3, 3), spacing=2)[0, :, 1, 1]
    tensor([4.0000, 0.0000, 0.0000, 1.0000, 0.0000, 0.0625, 4.0000])
    """
    return _flow_equations(frames, reference, flow, trust, spacing, margin, floor)


def _check(op: str, frames: Tensor, flow: Tensor, trust: Tensor | None, spacing: int) -> None:
    check_tensors(op, {"frames": frames, "trust": trust}, {"flow": flow})
    if not 1 <= spacing <= WIDEST_SPACING:
        raise ValueError(f"{op}: spacing must be from 1 to {WIDEST_SPACING}, got {spacing}")
    if frames.ndim != 4:
        raise shape_error(op, "frames", "(N, C, H, W)", frames)
    count, _, height, width = frames.shape
    expected = (count, 2, *node_count((height, width), spacing))
    if flow.shape != expected:
        raise shape_error(op, "flow", f"{expected} for {height} x {width} frames at spacing {spacing}", flow)
    if trust is not None and trust.shape != (count, 1, height, width):
        raise shape_error(op, "trust", f"{(count, 1, height, width)} like frames", trust)


def _check_warp_sum(frames: Tensor, flow: Tensor, trust: Tensor | None, spacing: int, *_: float) -> Sequence[int]:
    _check("warp_sum", frames, flow, trust, spacing)
    if frames.shape[1] == 0:
        raise shape_error("warp_sum", "frames", "(N, C, H, W) with at least one channel", frames)
    return frames.shape[1] + 1, *frames.shape[2:]


def _check_flow_equations(
    frames: Tensor, reference: Tensor, flow: Tensor, trust: Tensor | None, spacing: int, *_: float
) -> Sequence[int]:
    op = "flow_equations"
    _check(op, frames, flow, trust, spacing)
    check_tensors(op, {"frames": frames, "reference": reference}, {})
    count, channels, height, width = frames.shape
    if channels != 1:
        raise shape_error(op, "frames", "(N, 1, H, W)", frames)
    if reference.shape != frames.shape and reference.shape != (1, 1, height, width):
        raise shape_error(op, "reference", f"({count} or 1, 1, {height}, {width}) like frames", reference)
    return count, EQUATIONS, *flow.shape[2:]


def _run(
    backend: str, op: str, shape: Sequence[int], flow: Tensor, *options: float, **pictures: Tensor | None
) -> Tensor:
    flow = flow.to(working_dtype(flow.dtype))
    out = flow.new_empty(shape)
    given = {
        name: None if picture is None else _native.in_rows(picture, flow.dtype) for name, picture in pictures.items()
    }
    _native.call(backend, op, *options, out=out.view(-1, *shape[-3:]), flow=flow, **given)
    return out


def _run_warp_sum(backend: str, frames: Tensor, flow: Tensor, trust: Tensor | None, *options: float) -> Tensor:
    shape = frames.shape[1] + 1, *frames.shape[2:]
    return _run(backend, "warp_sum", shape, flow, *options, frames=frames, trust=trust)


def _run_flow_equations(
    backend: str, frames: Tensor, reference: Tensor, flow: Tensor, trust: Tensor | None, *options: float
) -> Tensor:
    shape, reference = (len(flow), EQUATIONS, *flow.shape[2:]), reference.expand_as(frames)
    return _run(backend, "flow_equations", shape, flow, *options, frames=frames, reference=reference, trust=trust)


_OPTIONS = ["int spacing", "float margin", "float floor"]
_warp_sum = Op(
    "warp_sum",
    ["Tensor frames", "Tensor flow", "Tensor? trust"],
    _OPTIONS,
    _check_warp_sum,
    definitions.warp_sum,
    _run_warp_sum,
    None,
).register()
_flow_equations = Op(
    "flow_equations",
    ["Tensor frames", "Tensor reference", "Tensor flow", "Tensor? trust"],
    _OPTIONS,
    _check_flow_equations,
    definitions.flow_equations,
    _run_flow_equations,
    None,
).register()
