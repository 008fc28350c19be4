"""Spatially varying blur."""

import functools
from collections.abc import Callable, Sequence

from torch import Tensor

from turbkern import _convolution, reference
from turbkern._checks import check_tensors, shape_error
from turbkern._library import Op
from turbkern.reference._indexing import node_count, share_frames


def basis_conv(
    image: Tensor,
    weights: Tensor,
    basis: Tensor,
    spacing: int = 1,
    scatter: bool = False,
    padding_mode: str = "reflection",
) -> Tensor:
    """Blur with a PSF that varies from pixel to pixel: out = sum_k w_k * conv(basis_k, pad(image)).

    Args:
        image: (N or 1, C, H, W).
        weights: (N or 1, K, h, w), with h = ceil((H - 1) / spacing) + 1 and w likewise. Weight (i, j) sits at pixel
            (i * spacing, j * spacing), and w_k is bilinear between them.
        basis: (K, S, S) with S odd, or (C, K, S, S) for one in each channel. The convolution is a true one, so a point
            of light becomes the PSF unflipped.
        spacing: pixels between nodes.
        scatter: spread each pixel by its own PSF, as light does: out = sum_k conv(basis_k, pad(w_k * image)).
        padding_mode: `reflection`, `border` or `zeros`.

    Returns:
        (N, C, H, W).

    >>> import torch
    >>> basis = torch.zeros(2, 3, 3)
    >>> basis[0, 1, 1] = basis[1, 1, 2] = 1  # stay, and move one pixel right
    >>> weights = torch.tensor([[1.0, 0.0], [0.0, 1.0]]).view(1, 2, 1, 2)  # stay on the left, move on the right
    >>> basis_conv(torch.arange(1.0, 6.0).view(1, 1, 1, 5), weights, basis, spacing=4)
    tensor([[[[1.0000, 1.7500, 2.5000, 3.2500, 4.0000]]]])
    """
    return _op(*share_frames(image, weights), basis, spacing, scatter, padding_mode)


def basis_conv_adjoint(
    image: Tensor,
    weights: Tensor,
    basis: Tensor,
    spacing: int = 1,
    scatter: bool = False,
    padding_mode: str = "reflection",
) -> Tensor:
    """The transpose of `basis_conv` with the same arguments: <basis_conv(x), image> = <x, basis_conv_adjoint(image)>.

    >>> import torch
    >>> right = torch.tensor([[[0.0, 0, 0], [0, 0, 1], [0, 0, 0]]])
    >>> image = torch.tensor([[[[1.0, 2, 4]]]])
    >>> basis_conv_adjoint(image, torch.ones(1, 1, 1, 3), right, padding_mode="border").round().int().tolist()
    [[[[3, 4, 0]]]]
    """
    return _adjoint(*share_frames(image, weights), basis, spacing, scatter, padding_mode)


def _check(
    op: str, image: Tensor, weights: Tensor, basis: Tensor, spacing: int, scatter: bool, padding_mode: str
) -> Sequence[int]:
    check_tensors(op, {"image": image, "weights": weights, "basis": basis}, {})
    _convolution.check(op, image, spacing, padding_mode)
    if basis.ndim not in (3, 4) or basis.shape[-2] != basis.shape[-1] or basis.shape[-1] % 2 == 0:
        raise shape_error(op, "basis", "(K, S, S) or (C, K, S, S), with S odd", basis)
    if basis.ndim == 4 and basis.shape[0] != image.shape[1]:
        raise shape_error(op, "basis", f"({image.shape[1]}, K, S, S) for {image.shape[1]} channels", basis)
    count, _, height, width = image.shape
    expected = (count, basis.shape[-3], *node_count((height, width), spacing))
    if weights.shape != expected:
        raise shape_error(op, "weights", f"{expected} for a {height} x {width} image at spacing {spacing}", weights)
    return image.shape


def _register(name: str, definition: Callable[..., Tensor], adjoint: bool) -> Callable[..., Tensor]:
    return Op(
        name,
        ["Tensor image", "Tensor weights", "Tensor basis"],
        _convolution.OPTIONS,
        functools.partial(_check, name),
        definition,
        functools.partial(_convolution.forward, adjoint),
        functools.partial(_convolution.backward, adjoint),
        framed=2,
    ).register()


_op = _register("basis_conv", reference.basis_conv, adjoint=False)
_adjoint = _register("basis_conv_adjoint", reference.basis_conv_adjoint, adjoint=True)
