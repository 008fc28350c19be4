"""The tilt-then-blur model, which the simulator and every fit share."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from turbkern import basis_conv
from turbulence.optics.halo import halo_of
from turbulence.optics.parameters import Optics
from turbulence.optics.resampling import displace


@dataclass(frozen=True)
class Blur:
    """PSFs that vary across each of N frames: at a node, the PSF is its weights times the basis."""

    weights: Tensor  # (N, K, h, w)
    basis: Tensor  # (K, S, S)
    spacing: int  # pixels between nodes
    halo: Tensor | None = None  # the share of the light that falls beyond the basis: (1,) or (H, W)


def psf_support(optics: Optics) -> int:
    """The odd width in pixels that holds a PSF's core and speckle, and over 90% of its light."""
    return 2 * math.ceil(optics.sampling * min(4 + optics.d_over_r0, 10)) + 1


def tilt_then_blur(image: Tensor, tilt: Tensor, blur: Blur, scatter: bool = False) -> Tensor:
    """Frames B(I(p + tilt(p))) of an image (N or 1, C, H, W), given tilts (N, 2, H, W) in pixels.

    Each pixel gathers light through its own PSF or, with `scatter`, spreads it. Either way a flat field stays flat.
    """
    tilted = displace(image, tilt)
    light = torch.einsum("nkhw,k->nhw", blur.weights, blur.basis.sum((1, 2)))
    weights = blur.weights / light[:, None]
    if scatter:  # As a further channel, the flat field shares the work of mixing the PSFs.
        with_flat = torch.cat([tilted, tilted.new_ones(()).expand_as(tilted[:, :1])], 1)
        blurred, flat = basis_conv(with_flat, weights, blur.basis, blur.spacing, scatter).split([image.shape[1], 1], 1)
        blurred = blurred / flat
    else:
        blurred = basis_conv(tilted, weights, blur.basis, blur.spacing)
    if blur.halo is None:
        return blurred
    return blurred.lerp(halo_of(tilted, blur.basis.shape[-1]), blur.halo.to(blurred.dtype))
