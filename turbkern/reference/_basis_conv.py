"""Spatially varying blur as a weighted sum of convolutions."""

import torch
from torch import Tensor

from turbkern.reference._indexing import pad, upsample, working_dtype


def _convolve(padded: Tensor, kernel: Tensor) -> Tensor:
    """The valid part of a true convolution of (N, C, H + S - 1, W + S - 1) with (S, S)."""
    size, margin = padded.shape[-2:], kernel.shape[-1] - 1
    spectrum = torch.fft.rfft2(padded) * torch.fft.rfft2(kernel, s=size)
    return torch.fft.irfft2(spectrum, s=size)[..., margin:, margin:]


def basis_conv(
    image: Tensor,
    weights: Tensor,
    basis: Tensor,
    spacing: int = 1,
    scatter: bool = False,
    padding_mode: str = "reflection",
) -> Tensor:
    """See `turbkern.basis_conv`."""
    dtype = image.dtype
    image, weights, basis = (tensor.to(working_dtype(dtype)) for tensor in (image, weights, basis))
    if image.numel() == 0 or basis.numel() == 0:  # The FFT refuses these; the sums keep the result differentiable.
        return (0 * image + 0 * weights.sum() + 0 * basis.sum()).to(dtype)
    height, width = image.shape[-2:]
    radius = basis.shape[-1] // 2
    out = torch.zeros_like(image)
    for nodes, kernel in zip(weights.split(1, dim=1), basis, strict=True):
        weight = upsample(nodes, height, width, spacing)  # (N, 1, H, W)
        if scatter:
            out = out + _convolve(pad(weight * image, radius, padding_mode), kernel)
        else:
            out = out + weight * _convolve(pad(image, radius, padding_mode), kernel)
    return out.to(dtype)
