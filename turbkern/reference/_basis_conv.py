"""Spatially varying blur as a weighted sum of convolutions, and its transpose."""

import functools
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from turbkern.reference._indexing import fold, pad, share_frames, upsample, working_dtype

# Weights at the nodes, and the valid part of a convolution of (N, C, H + S - 1, W + S - 1) planes.
Term = tuple[Tensor, Callable[[Tensor], Tensor]]


def _convolve(padded: Tensor, kernel: Tensor) -> Tensor:
    """A true convolution with (S, S) or (C, S, S)."""
    size, margin = padded.shape[-2:], kernel.shape[-1] - 1
    spectrum = torch.fft.rfft2(padded) * torch.fft.rfft2(kernel, s=size)
    return torch.fft.irfft2(spectrum, s=size)[..., margin:, margin:]


def _shift(padded: Tensor, tap: int, taps: int) -> Tensor:
    """The same with an (S, S) kernel that is 1 at that tap."""
    (height, width), (up, left) = padded.shape[-2:], divmod(tap, taps)
    return padded[..., taps - 1 - up : height - up, taps - 1 - left : width - left]


def _terms(weights: Tensor, basis: Tensor | None, adjoint: bool) -> Iterator[Term]:
    """With no basis, the weights are PSFs. The transpose of a convolution has the kernel turned about."""
    if basis is None:
        taps = weights.shape[-1]
        for tap, nodes in enumerate((weights if weights.ndim == 6 else weights[:, None]).flatten(-2).unbind(-1)):
            yield nodes, functools.partial(_shift, tap=taps**2 - 1 - tap if adjoint else tap, taps=taps)
    else:
        for nodes, kernel in zip(weights.split(1, dim=1), basis.unbind(-3), strict=True):
            yield nodes, functools.partial(_convolve, kernel=kernel.flip(-2, -1) if adjoint else kernel)


def _blur(
    image: Tensor, weights: Tensor, basis: Tensor | None, spacing: int, scatter: bool, padding_mode: str, adjoint: bool
) -> Tensor:
    dtype = image.dtype
    image, weights = (tensor.to(working_dtype(dtype)) for tensor in share_frames(image, weights))
    if image.numel() == 0 or weights.numel() == 0:  # The FFT refuses these; the sums keep the result differentiable.
        return (0 * image + 0 * weights.sum() + (0 if basis is None else 0 * basis.sum())).to(dtype)
    (height, width), radius = image.shape[-2:], (weights if basis is None else basis).shape[-1] // 2

    def blur(planes: Tensor, convolve: Callable[[Tensor], Tensor]) -> Tensor:
        if adjoint:
            return fold(convolve(pad(planes, 2 * radius, "zeros")), radius, padding_mode)
        return convolve(pad(planes, radius, padding_mode))

    out = torch.zeros_like(image)
    for nodes, convolve in _terms(weights, None if basis is None else basis.to(image.dtype), adjoint):
        weight = upsample(nodes, height, width, spacing)  # (N, 1 or C, H, W)
        out = out + (blur(weight * image, convolve) if scatter != adjoint else weight * blur(image, convolve))
    return out.to(dtype)


def basis_conv(
    image: Tensor,
    weights: Tensor,
    basis: Tensor,
    spacing: int = 1,
    scatter: bool = False,
    padding_mode: str = "reflection",
) -> Tensor:
    """See `turbkern.basis_conv`."""
    return _blur(image, weights, basis, spacing, scatter, padding_mode, adjoint=False)


def basis_conv_adjoint(
    image: Tensor,
    weights: Tensor,
    basis: Tensor,
    spacing: int = 1,
    scatter: bool = False,
    padding_mode: str = "reflection",
) -> Tensor:
    """See `turbkern.basis_conv_adjoint`."""
    return _blur(image, weights, basis, spacing, scatter, padding_mode, adjoint=True)


def psf_conv(
    image: Tensor, psfs: Tensor, spacing: int = 1, scatter: bool = False, padding_mode: str = "reflection"
) -> Tensor:
    """See `turbkern.psf_conv`."""
    return _blur(image, psfs, None, spacing, scatter, padding_mode, adjoint=False)


def psf_conv_adjoint(
    image: Tensor, psfs: Tensor, spacing: int = 1, scatter: bool = False, padding_mode: str = "reflection"
) -> Tensor:
    """See `turbkern.psf_conv_adjoint`."""
    return _blur(image, psfs, None, spacing, scatter, padding_mode, adjoint=True)
