"""Other ways to compute basis_conv. Each takes (image, weights, basis)."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from turbkern.bench.cases import Problem

TORCH_PADDING = {"zeros": "constant", "reflection": "reflect", "border": "replicate"}


def _fast_length(least: int) -> int:
    return min(n for odd in (1, 3, 5, 9, 15) if (n := odd * 2 ** math.ceil(math.log2(max(least / odd, 2)))) >= least)


class ConvPeers:
    def __init__(self, problem: Problem) -> None:
        self.size, self.basis = problem.size, problem.tensors["basis"]
        self.spacing, self.scatter = problem.options["spacing"], problem.options["scatter"]
        self.padding = TORCH_PADDING[problem.options["padding_mode"]]
        self.radius = self.basis.shape[-1] // 2
        hat = 1 - torch.arange(-self.spacing, self.spacing, device=self.basis.device).abs() / self.spacing
        self.window = torch.outer(hat, hat)

    @property
    def can_tile(self) -> bool:
        return self.padding == "constant" and self.spacing >= 4

    def _dense(self, weights: Tensor) -> Tensor:
        if self.spacing == 1:
            return weights
        size = [(nodes - 1) * self.spacing + 1 for nodes in weights.shape[2:]]
        return F.interpolate(weights, size, mode="bilinear", align_corners=True)[..., : self.size[0], : self.size[1]]

    def _pad(self, planes: Tensor) -> Tensor:
        return F.pad(planes, (self.radius,) * 4, self.padding)

    def direct(self, image: Tensor, weights: Tensor, basis: Tensor) -> Tensor:
        """conv2d with every basis function."""
        weights = self._dense(weights)
        if self.scatter:  # conv2d from K channels to one is many times slower.
            weighted = self._pad(image)[:, :, None] * self._pad(weights)[:, None]
            full = F.conv_transpose2d(weighted.flatten(0, 1), basis[:, None])
            return F.pad(full, (-2 * self.radius,) * 4).view_as(image)
        blurred = F.conv2d(self._pad(image).flatten(0, 1)[:, None], basis.flip(1, 2)[:, None]).unflatten(
            0, image.shape[:2]
        )
        return (blurred * weights[:, None]).sum(2)

    def fft(self) -> Callable[..., Tensor]:
        """An FFT of the whole image for every basis function. The basis's own are made in advance."""
        shape = [_fast_length(side + 2 * self.radius) for side in self.size]
        spectra = torch.fft.rfft2(self.basis, s=shape)
        valid = ..., *(slice(2 * self.radius, 2 * self.radius + side) for side in self.size)

        def convolve(image: Tensor, weights: Tensor, basis: Tensor) -> Tensor:
            weights = self._dense(weights)
            if self.scatter:
                weighted = self._pad(image)[:, :, None] * self._pad(weights)[:, None]
                return torch.fft.irfft2((torch.fft.rfft2(weighted, s=shape) * spectra).sum(2), s=shape)[valid]
            blurred = torch.fft.irfft2(torch.fft.rfft2(self._pad(image), s=shape)[:, :, None] * spectra, s=shape)
            return (blurred[valid] * weights[:, None]).sum(2)

        return convolve

    def _extend(self, image: Tensor, nodes: torch.Size, margin: int) -> Tensor:
        """Zeros out to the edges of the outer nodes' windows, and `margin` beyond."""
        below, right = (count * self.spacing - side + margin for count, side in zip(nodes, self.size, strict=True))
        return F.pad(image, (self.spacing + margin, right, self.spacing + margin, below))

    def _crop(self, image: Tensor, margin: int) -> Tensor:
        start = self.spacing + margin
        return image[..., start : start + self.size[0], start : start + self.size[1]]

    def tiled(self, image: Tensor, weights: Tensor, basis: Tensor) -> Tensor:
        """A PSF mixed at each node, applied to that node's window by FFT."""
        step, reach, nodes = self.spacing, 2 * self.radius, weights.shape[2:]
        shape = [_fast_length(2 * step + reach)] * 2
        spectra = torch.fft.rfft2(torch.einsum("nkij,kuv->nijuv", weights, basis), s=shape)[:, None]
        margin_in, margin_out = (0, self.radius) if self.scatter else (self.radius, 0)
        side_in, side_out = 2 * (step + margin_in), 2 * (step + margin_out)
        tiles = self._extend(image, nodes, margin_in).unfold(2, side_in, step).unfold(3, side_in, step)
        tiles = torch.fft.irfft2(torch.fft.rfft2(tiles * self.window if self.scatter else tiles, s=shape) * spectra)
        if self.scatter:
            tiles = tiles[..., :side_out, :side_out]
        else:
            tiles = tiles[..., reach : reach + side_out, reach : reach + side_out] * self.window
        whole = tuple((count - 1) * step + side_out for count in nodes)
        columns = tiles.permute(0, 1, 4, 5, 2, 3).reshape(len(image), -1, nodes.numel())
        return self._crop(F.fold(columns, whole, side_out, stride=step), margin_out)

    def deepinv_product(self) -> Callable[..., Tensor]:
        from deepinv.physics.functional import product_convolution2d

        def convolve(image: Tensor, weights: Tensor, basis: Tensor) -> Tensor:
            args = image, self._dense(weights)[:, None], basis[None, None], self.padding
            out: Tensor = product_convolution2d(*args, use_fft=True, mask_first=self.scatter)
            return out

        return convolve

    def deepinv_tiled(self) -> Callable[..., Tensor]:
        """With our triangular windows in place of its own. Its adjoint, with the PSFs flipped, is our scatter."""
        from deepinv.physics import TiledSpaceVaryingBlur

        blur: Any = TiledSpaceVaryingBlur(patch_size=2 * self.spacing, stride=self.spacing, device=self.basis.device)
        blur.multipliers = self.window[None, None, None]

        def convolve(image: Tensor, weights: Tensor, basis: Tensor) -> Tensor:
            psfs = torch.einsum("nkp,kuv->npuv", weights.flatten(2), basis.flip(1, 2) if self.scatter else basis)
            extended = self._extend(image, weights.shape[2:], 0)
            blur._dynamic_img_size = tuple(extended.shape[2:])  # Or it would make its own windows.
            if self.scatter:
                return self._crop(blur.A_adjoint(F.pad(extended, (-self.radius,) * 4), psfs[:, None]), 0)
            return self._crop(blur.A(extended, psfs[:, None]), -self.radius)

        return convolve
