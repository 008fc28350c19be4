"""Sampling a video's features that are stored as a plane times a line."""

from collections.abc import Sequence

import torch
from torch import Tensor

from turbkern import _native, reference
from turbkern._checks import check_tensors, shape_error
from turbkern._library import Op
from turbkern._scatter import ScatterSum
from turbkern.reference._indexing import working_dtype


def factored_sample(plane: Tensor, line: Tensor, coords: Tensor) -> Tensor:
    """Sample a low-rank volume: out[..., q] = plane[q](x, y) * line[q](t), linear between nodes, clamped at the edges.

    Args:
        plane: (Q, h, w).
        line: (Q, T).
        coords: (..., 3), as x, y and t, in nodes.

    Returns:
        (..., Q). A point with a NaN coordinate is NaN and passes no gradient.

    >>> plane, line = torch.tensor([[[0.0, 1.0], [2.0, 3.0]]]), torch.tensor([[10.0, 20.0]])
    >>> factored_sample(plane, line, torch.tensor([0.5, 1.0, 0.25]))
    tensor([31.2500])
    """
    return _op(plane, line, coords)


def _check(plane: Tensor, line: Tensor, coords: Tensor) -> Sequence[int]:
    op = "factored_sample"
    check_tensors(op, {"plane": plane, "line": line}, {"coords": coords})
    if plane.ndim != 3 or plane.shape[1] * plane.shape[2] == 0:
        raise shape_error(op, "plane", "(Q, h, w) with at least one node", plane)
    if line.ndim != 2 or line.shape[0] != plane.shape[0] or line.shape[1] == 0:
        raise shape_error(op, "line", f"({plane.shape[0]}, T) with at least one node", line)
    if coords.ndim == 0 or coords.shape[-1] != 3:
        raise shape_error(op, "coords", "(..., 3)", coords)
    return *coords.shape[:-1], plane.shape[0]


def _transposed(backend: str, matrix: Tensor) -> Tensor:
    """matrix.T, contiguous."""
    if backend == "cuda" or matrix.T.is_contiguous():
        return matrix.T.contiguous()
    out = matrix.new_empty(matrix.shape[::-1])
    _native.call(backend, "transpose_matrix", source=matrix, target=out)
    return out


def _prepare(backend: str, plane: Tensor, line: Tensor, coords: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """(h, w, Q), (T, Q) and (P, 3). The kernels read a node's features together."""
    coords = coords.to(working_dtype(plane.dtype)).reshape(-1, 3)
    dtype = plane.dtype if backend == "cuda" else coords.dtype
    plane, line, (_, height, width) = plane.to(dtype), line.to(dtype).T.contiguous(), plane.shape
    if 32 * len(coords) < height * width:  # too few points to pay for a copy
        return plane.permute(1, 2, 0), line, coords
    return _transposed(backend, plane.flatten(1)).view(height, width, -1), line, coords


def _forward(backend: str, plane: Tensor, line: Tensor, coords: Tensor) -> Tensor:
    plane, line, points = _prepare(backend, plane, line, coords)
    out = plane.new_empty(*coords.shape[:-1], plane.shape[2])
    _native.call(backend, "factored_sample", plane=plane, line=line, coords=points, out=out.view(len(points), -1))
    return out


def _backward(
    backend: str, needs: Sequence[bool], grad: Tensor, plane: Tensor, line: Tensor, coords: Tensor
) -> Sequence[Tensor | None]:
    plane, line, points = _prepare(backend, plane, line, coords)
    grad = grad.to(plane.dtype).reshape(len(points), -1)
    plane_sum = ScatterSum(backend, needs[0], plane.shape, len(points), grad, line)
    line_sum = ScatterSum(backend, needs[1], line.shape, len(points), grad, plane)
    d_coords = torch.empty(coords.shape, dtype=points.dtype, device=points.device) if needs[2] else None
    _native.call(
        backend,
        "factored_sample",
        plane=plane,
        line=line,
        coords=points,
        grad=grad,
        d_plane=plane_sum.sums,
        d_plane_scale=plane_sum.scale,
        d_line=line_sum.sums,
        d_line_scale=line_sum.scale,
        d_coords=None if d_coords is None else d_coords.view(-1, 3),
    )
    d_plane, d_line = plane_sum.result(), line_sum.result()
    if d_plane is not None:
        d_plane = _transposed(backend, d_plane.flatten(0, 1)).unflatten(1, plane.shape[:2])
    return d_plane, None if d_line is None else d_line.T, d_coords


_op = Op(
    "factored_sample",
    ["Tensor plane", "Tensor line", "Tensor coords"],
    [],
    _check,
    reference.factored_sample,
    _forward,
    _backward,
).register()
