"""Pad the planes, follow one of three routes, and fold the padding back."""

import dataclasses
import functools
import importlib
from collections.abc import Callable
from types import ModuleType

from torch import Tensor

from turbkern._conv_form import ConvForm, Derivatives, Wanted
from turbkern._padded_conv import by_fft, cuda
from turbkern._padded_conv.axis import Axis

PSF_PLANES = 32  # The nodes' PSFs may take as much memory as this many channels of the image.
WIDEST_DIRECT = 13  # taps. A direct product's cost grows with their square, and an FFT's doesn't.

Route = Callable[[ConvForm, Wanted, Axis, Axis, Tensor | None], tuple[Tensor | None, Tensor | None]]


def _mixes_per_node(form: ConvForm) -> bool:
    return form.taps**2 <= PSF_PLANES * form.spacing**2


def _per_node(
    kernels: ModuleType, form: ConvForm, wanted: Wanted, y: Axis, x: Axis, d_plane: Tensor | None
) -> tuple[Tensor | None, Tensor | None]:
    """Fill `d_plane`, and return the derivatives by the weights and the basis."""
    if d_plane is not None:
        kernels.blur(form, wanted.plane == "surround", y, x, d_plane)
    if not (wanted.weights or wanted.basis):
        return None, None
    d_psfs = form.image.new_zeros(len(form.image), y.nodes + 1, x.nodes + 1, form.taps**2)
    kernels.correlate(form, y, x, d_psfs)
    if form.basis is None:
        return d_psfs[:, :-1, :-1].permute(0, 3, 1, 2), None
    d_psfs = d_psfs[:, :-1, :-1].flatten(0, 2)
    d_weights = d_basis = None
    if wanted.weights:
        d_weights = (d_psfs @ form.basis.flatten(1).T).unflatten(0, (-1, y.nodes, x.nodes)).permute(0, 3, 1, 2)
    if wanted.basis:
        d_basis = (form.weights.transpose(0, 1).flatten(1) @ d_psfs).view_as(form.basis)
    return d_weights, d_basis


def _choose(backend: str, form: ConvForm) -> Route:
    if form.basis is None or _mixes_per_node(form):
        kernels = cuda if backend == "cuda" else importlib.import_module("turbkern._triton.conv_per_node")
        return functools.partial(_per_node, kernels)
    if backend == "cuda" or form.taps > WIDEST_DIRECT:
        return by_fft.differentiate
    from turbkern._triton import conv_per_function

    return conv_per_function.differentiate


def differentiate(backend: str, form: ConvForm, wanted: Wanted) -> Derivatives:
    y, x = Axis(form, -2), Axis(form, -1)

    def pad(plane: Tensor | None, side: str) -> Tensor | None:
        return None if plane is None else x.pad(y.pad(plane, side), side).contiguous()

    padded = dataclasses.replace(form, centre=pad(form.centre, "centre"), surround=pad(form.surround, "surround"))
    d_plane = None
    if wanted.plane is not None:
        size = (axis.size + 2 * axis.margins[wanted.plane] for axis in (y, x))
        d_plane = form.image.new_zeros(*form.image.shape[:2], *size)
    d_weights, d_basis = _choose(backend, form)(padded, wanted, y, x, d_plane)
    if d_plane is not None and wanted.plane is not None:
        d_plane = y.fold(x.fold(d_plane, wanted.plane), wanted.plane)
    return d_plane, d_weights, d_basis
