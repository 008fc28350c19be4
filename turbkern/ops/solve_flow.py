"""The regularised solve of a Gauss-Newton step."""

from collections.abc import Sequence

import torch
from torch import Tensor

from turbkern import _native, reference
from turbkern._checks import check_tensors, shape_error
from turbkern._library import Op
from turbkern.reference._indexing import working_dtype

_NODES_PER_BLOCK, _MOST_BLOCKS = 1024, 256  # of a frame, on a GPU


def solve_flow(curvature: Tensor, pull: Tensor, flow: Tensor, stiffness: Tensor, steps: int = 8) -> Tensor:
    """The change s that an elastic flow should take: (curvature + stiffness L) s = pull - stiffness L flow.

    L is the Laplacian of the grid of nodes. Each frame is solved alone, by `steps` of conjugate gradients from 0, with
    the inverse of curvature + 4 stiffness at each node as the preconditioner.

    Args:
        curvature: (N or 1, 3, h, w): the xx, yy and xy of a positive semi-definite matrix at each node.
        pull: (N, 2, h, w).
        flow: (N, 2, h, w).
        stiffness: () or (N,); positive.

    Returns:
        (N, 2, h, w).

    >>> curvature = torch.tensor([2.0, 4.0, 0.0]).view(1, 3, 1, 1)
    >>> solve_flow(curvature, torch.ones(1, 2, 1, 1), torch.zeros(1, 2, 1, 1), torch.tensor(1.0)).flatten()
    tensor([0.5000, 0.2500])
    """
    return _op(curvature, pull, flow, stiffness, steps)


def _check(curvature: Tensor, pull: Tensor, flow: Tensor, stiffness: Tensor, steps: int) -> Sequence[int]:
    op = "solve_flow"
    check_tensors(op, {"curvature": curvature, "pull": pull}, {"flow": flow, "stiffness": stiffness})
    if steps < 1:
        raise ValueError(f"{op}: steps must be at least 1, got {steps}")
    if flow.ndim != 4 or flow.shape[1] != 2:
        raise shape_error(op, "flow", "(N, 2, h, w)", flow)
    count, _, height, width = flow.shape
    if height * width >= 2**31:
        raise shape_error(op, "flow", "(N, 2, h, w) with fewer than 2**31 nodes a frame", flow)
    if pull.shape != flow.shape:
        raise shape_error(op, "pull", f"{tuple(flow.shape)} like flow", pull)
    if curvature.shape != (count, 3, height, width) and curvature.shape != (1, 3, height, width):
        raise shape_error(op, "curvature", f"({count} or 1, 3, {height}, {width}) like flow", curvature)
    if stiffness.ndim != 0 and stiffness.shape != (count,):
        raise shape_error(op, "stiffness", f"() or ({count},)", stiffness)
    return flow.shape


def _forward(backend: str, curvature: Tensor, pull: Tensor, flow: Tensor, stiffness: Tensor, steps: int) -> Tensor:
    dtype, (count, _, height, width) = working_dtype(pull.dtype), flow.shape
    out = torch.empty(flow.shape, dtype=dtype, device=flow.device)
    scratch = {}
    if backend == "cuda":
        blocks = min(-(-height * width // _NODES_PER_BLOCK), _MOST_BLOCKS)
        scratch = {"vectors": out.new_empty(3, count, 2, height * width), "dots": out.new_empty(3, count, blocks)}
    _native.call(
        backend,
        "solve_flow",
        steps,
        curvature=curvature.to(dtype).expand(count, -1, -1, -1),
        pull=pull.to(dtype),
        flow=flow.to(dtype),
        stiffness=stiffness.to(dtype).expand(count),
        out=out,
        **scratch,
    )
    return out


_op = Op(
    "solve_flow",
    ["Tensor curvature", "Tensor pull", "Tensor flow", "Tensor stiffness"],
    ["int steps"],
    _check,
    reference.solve_flow,
    _forward,
    None,
).register()
