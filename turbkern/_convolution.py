"""The two passes of the blurs and of their adjoints, as derivatives of one `ConvForm`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from turbkern import _native
from turbkern._checks import check_choice, shape_error
from turbkern._conv_form import ConvForm, Derivatives, Wanted
from turbkern._native import PADDING_MODES
from turbkern._padded_conv import routes
from turbkern.reference._indexing import working_dtype

OPTIONS = ["int spacing", "bool scatter", "str padding_mode"]


def check(op: str, image: Tensor, spacing: int, padding_mode: str) -> None:
    check_choice(op, "padding_mode", padding_mode, PADDING_MODES)
    if not 1 <= spacing < 2**31:
        raise ValueError(f"{op}: spacing must be from 1 to 2**31 - 1, got {spacing}")
    if image.ndim != 4:
        raise shape_error(op, "image", "(N, C, H, W)", image)


def _mixes_per_node(form: ConvForm) -> bool:
    """Whether a PSF at each node costs the CPU less than a convolution with each function. The costs are for a pixel,
    and were fitted to both routes' times on random shapes."""
    channels, functions, taps, spacing = form.image.shape[1], form.weights.shape[1], form.taps, form.spacing
    frequencies = spacing + taps / 2
    per_row = 4 * taps + 64  # for one frequency: the column's products, and two FFTs
    node = functions * (taps**2 + 83) + 54 * taps * frequencies + 700  # to fetch its weights, mix them and transform
    function = channels * (per_row / 3 + taps**2 / 60) + (29 if spacing > 1 else 0)
    return channels * frequencies * per_row / spacing + node / spacing**2 < functions * function


def _differentiate_on_cpu(backend: str, form: ConvForm, wanted: Wanted) -> Derivatives:
    def zeros(
        like: Tensor | None, want: object, layout: torch.memory_format = torch.contiguous_format
    ) -> Tensor | None:
        return torch.zeros_like(like, memory_format=layout) if want and like is not None else None

    d_plane, d_basis = zeros(form.image, wanted.plane), zeros(form.basis, wanted.basis)
    d_weights = zeros(
        form.weights, wanted.weights, torch.channels_last if form.basis is None else torch.contiguous_format
    )
    _native.call(
        backend,
        "basis_conv",
        form.spacing,
        form.scatter,
        PADDING_MODES.index(form.padding_mode),
        form.basis is None or _mixes_per_node(form),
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


def _differentiate(backend: str, form: ConvForm, wanted: Wanted) -> Derivatives:
    if form.basis is not None and form.basis.ndim == 4:
        planes, weights, bases = zip(*(_differentiate(backend, one, wanted) for one in form.channels()), strict=True)
        return (
            torch.cat(planes, 1) if wanted.plane else None,
            sum(weights[1:], weights[0]) if wanted.weights else None,
            torch.stack(bases) if wanted.basis else None,
        )
    if backend in ("cuda", "triton"):
        return routes.differentiate(backend, form, wanted)
    return _differentiate_on_cpu(backend, form, wanted)


def _form(
    adjoint: bool,
    grad: Tensor | None,
    image: Tensor,
    weights: Tensor,
    basis: Tensor | None,
    spacing: int,
    scatter: bool,
    padding_mode: str,
) -> ConvForm:
    """<grad, op(image)>, whose derivative by grad is the op's result. An adjoint swaps the two planes."""
    dtype = working_dtype(image.dtype)
    image, weights, grad = image.to(dtype), weights.to(dtype), None if grad is None else grad.to(dtype)
    if basis is not None:
        basis = (basis if scatter else basis.flip(-2, -1)).to(dtype).contiguous()
    centre, surround = (image, grad) if scatter != adjoint else (grad, image)
    return ConvForm(centre, surround, weights, basis, spacing, scatter, padding_mode)


def forward(adjoint: bool, backend: str, *args: Any) -> Tensor:
    form = _form(adjoint, None, *args)
    out, _, _ = _differentiate(backend, form, Wanted("centre" if form.centre is None else "surround"))
    assert out is not None
    return out


def backward(adjoint: bool, backend: str, needs: Sequence[bool], grad: Tensor, *args: Any) -> Derivatives:
    form = _form(adjoint, grad, *args)
    wanted = Wanted(("centre" if form.scatter != adjoint else "surround") if needs[0] else None, *needs[1:])
    d_image, d_weights, d_basis = _differentiate(backend, form, wanted)
    return d_image, d_weights, d_basis if form.scatter or d_basis is None else d_basis.flip(-2, -1)
