"""Spatially varying blur."""

from collections.abc import Sequence

import torch
from torch import Tensor

from turbkern import _native, reference
from turbkern._checks import check_choice, check_tensors, shape_error
from turbkern._conv_form import ConvForm, Derivatives, Wanted
from turbkern._library import Op
from turbkern._native import PADDING_MODES
from turbkern.reference._indexing import node_count, working_dtype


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
        image: (N, C, H, W).
        weights: (N, K, h, w), with h = ceil((H - 1) / spacing) + 1 and w likewise. Weight (i, j) sits at pixel
            (i * spacing, j * spacing), and w_k is bilinear between them.
        basis: (K, S, S), with S odd. The convolution is a true one, so a point of light becomes the PSF unflipped.
        spacing: pixels between nodes.
        scatter: spread each pixel by its own PSF, as light does: out = sum_k conv(basis_k, pad(w_k * image)).
        padding_mode: `reflection`, `border` or `zeros`.

    Returns:
        (N, C, H, W).

    >>> basis = torch.zeros(2, 3, 3)
    >>> basis[0, 1, 1] = basis[1, 1, 2] = 1  # stay, and move one pixel right
    >>> weights = torch.tensor([[1.0, 0.0], [0.0, 1.0]]).view(1, 2, 1, 2)  # stay on the left, move on the right
    >>> basis_conv(torch.arange(1.0, 6.0).view(1, 1, 1, 5), weights, basis, spacing=4)
    tensor([[[[1.0000, 1.7500, 2.5000, 3.2500, 4.0000]]]])
    """
    return _op(image, weights, basis, spacing, scatter, padding_mode)


def _check(
    image: Tensor, weights: Tensor, basis: Tensor, spacing: int, scatter: bool, padding_mode: str
) -> Sequence[int]:
    op = "basis_conv"
    check_choice(op, "padding_mode", padding_mode, PADDING_MODES)
    check_tensors(op, {"image": image, "weights": weights, "basis": basis}, {})
    if not 1 <= spacing < 2**31:
        raise ValueError(f"{op}: spacing must be from 1 to 2**31 - 1, got {spacing}")
    if image.ndim != 4:
        raise shape_error(op, "image", "(N, C, H, W)", image)
    if basis.ndim != 3 or basis.shape[1] != basis.shape[2] or basis.shape[1] % 2 == 0:
        raise shape_error(op, "basis", "(K, S, S) with S odd", basis)
    count, _, height, width = image.shape
    expected = (count, basis.shape[0], *node_count((height, width), spacing))
    if weights.shape != expected:
        raise shape_error(op, "weights", f"{expected} for a {height} x {width} image at spacing {spacing}", weights)
    return image.shape


def _mixes_per_node(form: ConvForm) -> bool:
    """Whether a PSF at each node costs the CPU less than a convolution with each function, in FMAs per pixel."""
    channels, (functions, taps, _), spacing = form.image.shape[1], form.basis.shape, form.spacing
    frequencies = spacing + taps / 2
    per_row = 4 * taps + 64  # for one frequency: the column's products, and two FFTs
    per_node = channels * frequencies * per_row / spacing + taps * (functions * taps + 48 * frequencies) / spacing**2
    return per_node < functions * channels * per_row * 0.6


def _differentiate_on_cpu(backend: str, form: ConvForm, wanted: Wanted) -> Derivatives:
    def zeros(like: Tensor, want: object) -> Tensor | None:
        return torch.zeros_like(like, memory_format=torch.contiguous_format) if want else None

    d_plane = zeros(form.image, wanted.plane)
    d_weights, d_basis = zeros(form.weights, wanted.weights), zeros(form.basis, wanted.basis)
    _native.call(
        backend,
        "basis_conv",
        form.spacing,
        form.scatter,
        PADDING_MODES.index(form.padding_mode),
        _mixes_per_node(form),
        weights=form.weights,
        basis=form.basis,
        centre=form.centre,
        surround=form.surround,
        d_centre=d_plane if wanted.plane == "centre" else None,
        d_surround=d_plane if wanted.plane == "surround" else None,
        d_weights=d_weights,
        d_basis=d_basis,
    )
    return d_plane, d_weights, d_basis


def _differentiate(
    backend: str,
    wanted: Wanted,
    grad: Tensor | None,
    image: Tensor,
    weights: Tensor,
    basis: Tensor,
    spacing: int,
    scatter: bool,
    padding_mode: str,
) -> Derivatives:
    """Differentiate <grad, basis_conv(image, ...)>. Its derivative by grad is the op's result."""
    dtype = working_dtype(image.dtype)
    image, weights, grad = image.to(dtype), weights.to(dtype), None if grad is None else grad.to(dtype)
    basis = (basis if scatter else basis.flip(1, 2)).to(dtype).contiguous()
    centre, surround = (image, grad) if scatter else (grad, image)
    form = ConvForm(centre, surround, weights, basis, spacing, scatter, padding_mode)
    if backend == "triton":
        from turbkern._triton.basis_conv import differentiate

        d_plane, d_weights, d_basis = differentiate(form, wanted)
    else:
        d_plane, d_weights, d_basis = _differentiate_on_cpu(backend, form, wanted)
    return d_plane, d_weights, d_basis if scatter or d_basis is None else d_basis.flip(1, 2)


def _forward(
    backend: str, image: Tensor, weights: Tensor, basis: Tensor, spacing: int, scatter: bool, padding_mode: str
) -> Tensor:
    wanted = Wanted("surround" if scatter else "centre")
    out, _, _ = _differentiate(backend, wanted, None, image, weights, basis, spacing, scatter, padding_mode)
    assert out is not None
    return out


def _backward(
    backend: str,
    needs: Sequence[bool],
    grad: Tensor,
    image: Tensor,
    weights: Tensor,
    basis: Tensor,
    spacing: int,
    scatter: bool,
    padding_mode: str,
) -> Derivatives:
    wanted = Wanted(("centre" if scatter else "surround") if needs[0] else None, needs[1], needs[2])
    return _differentiate(backend, wanted, grad, image, weights, basis, spacing, scatter, padding_mode)


_op = Op(
    "basis_conv",
    ["Tensor image", "Tensor weights", "Tensor basis"],
    ["int spacing", "bool scatter", "str padding_mode"],
    _check,
    reference.basis_conv,
    _forward,
    _backward,
).register()
