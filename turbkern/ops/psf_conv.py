"""Spatially varying blur, from a grid of PSFs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from turbkern import _convolution, reference
from turbkern._checks import check_tensors, shape_error
from turbkern._library import Op
from turbkern.reference._indexing import node_count, share_frames


def psf_conv(
    image: Tensor, psfs: Tensor, spacing: int = 1, scatter: bool = False, padding_mode: str = "reflection"
) -> Tensor:
    """`basis_conv` with each node's PSF given outright. A pixel's PSF is bilinear between those of its nodes.

    Args:
        image: (N or 1, C, H, W).
        psfs: (N or 1, h, w, S, S) with S odd, or (N or 1, C, h, w, S, S) for a grid in each channel.

    >>> import torch
    >>> psfs = torch.tensor([1.0, 3.0]).view(1, 1, 2, 1, 1)
    >>> psf_conv(torch.ones(1, 1, 1, 3), psfs, spacing=2).round()
    tensor([[[[1., 2., 3.]]]])
    """
    return _op(*share_frames(image, psfs), spacing, scatter, padding_mode)


def psf_conv_adjoint(
    image: Tensor, psfs: Tensor, spacing: int = 1, scatter: bool = False, padding_mode: str = "reflection"
) -> Tensor:
    """The transpose of `psf_conv` with the same arguments."""
    return _adjoint(*share_frames(image, psfs), spacing, scatter, padding_mode)


def _check(op: str, image: Tensor, psfs: Tensor, spacing: int, scatter: bool, padding_mode: str) -> Sequence[int]:
    check_tensors(op, {"image": image, "psfs": psfs}, {})
    _convolution.check(op, image, spacing, padding_mode)
    count, channels, height, width = image.shape
    grid = (count, *([channels] if psfs.ndim == 6 else []), *node_count((height, width), spacing))
    if psfs.shape[:-2] != grid or psfs.shape[-2] != psfs.shape[-1] or psfs.shape[-1] % 2 == 0:
        expected = (
            f"({', '.join(map(str, grid))}, S, S) with S odd, for a {height} x {width} image at spacing {spacing}"
        )
        raise shape_error(op, "psfs", expected, psfs)
    return image.shape


def _as_frames(image: Tensor, psfs: Tensor) -> Tensor:
    """Channels that have PSFs of their own are grey frames."""
    return image.flatten(0, 1)[:, None] if psfs.ndim == 6 else image


def _arguments(image: Tensor, psfs: Tensor, spacing: int, scatter: bool, padding_mode: str) -> tuple[Any, ...]:
    weights = (psfs if scatter else psfs.flip(-2, -1)).flatten(0, -5).flatten(-2).permute(0, 3, 1, 2)
    return _as_frames(image, psfs), weights, None, spacing, scatter, padding_mode


def _forward(adjoint: bool, backend: str, image: Tensor, *rest: Any) -> Tensor:
    return _convolution.forward(adjoint, backend, *_arguments(image, *rest)).reshape(image.shape)


def _backward(
    adjoint: bool, backend: str, needs: Sequence[bool], grad: Tensor, image: Tensor, psfs: Tensor, *options: Any
) -> Sequence[Tensor | None]:
    d_image, d_psfs, _ = _convolution.backward(
        adjoint, backend, needs, _as_frames(grad, psfs), *_arguments(image, psfs, *options)
    )
    _, scatter, _ = options
    if d_psfs is not None:
        d_psfs = d_psfs.permute(0, 2, 3, 1).reshape(psfs.shape)
        d_psfs = d_psfs if scatter else d_psfs.flip(-2, -1)
    return None if d_image is None else d_image.reshape(image.shape), d_psfs


def _register(name: str, definition: Callable[..., Tensor], adjoint: bool) -> Callable[..., Tensor]:
    return Op(
        name,
        ["Tensor image", "Tensor psfs"],
        _convolution.OPTIONS,
        functools.partial(_check, name),
        definition,
        functools.partial(_forward, adjoint),
        functools.partial(_backward, adjoint),
        framed=2,
    ).register()


_op = _register("psf_conv", reference.psf_conv, adjoint=False)
_adjoint = _register("psf_conv_adjoint", reference.psf_conv_adjoint, adjoint=True)
