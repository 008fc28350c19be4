"""Random fields from their spectra."""

import math

import torch
from torch import Tensor

from turbkern.reference._indexing import working_dtype


def waves(frequencies: Tensor, nodes: int, spacing: float, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Cosine and sine of each frequency's phase at each node: two (nodes, F) tables."""
    # A phase reaches thousands of radians, of which float32 would keep three decimals. Apple's GPU has no float64.
    exact = torch.float32 if frequencies.device.type == "mps" else torch.float64
    position = torch.arange(nodes, dtype=exact, device=frequencies.device)
    phase = torch.outer(position, frequencies.to(exact)) * (2 * math.pi * spacing)
    return phase.cos().to(dtype), phase.sin().to(dtype)


def psd_sample(
    amplitude: Tensor,
    noise: Tensor,
    fy: Tensor,
    fx: Tensor,
    size: tuple[int, int],
    spacing: float = 1,
    mixing: Tensor | None = None,
) -> Tensor:
    """See `turbkern.psd_sample`."""
    work = working_dtype(noise.dtype)
    cos_y, sin_y = waves(fy, size[0], spacing, work)
    cos_x, sin_x = waves(fx, size[1], spacing, work)
    spectrum = amplitude.to(work) * noise.to(work)  # (N, M, Fy, Fx)
    if mixing is not None:
        spectrum = torch.einsum("lm,nmab->nlab", mixing.to(work), spectrum)
    # cas(a + b) = cos(a) cas(b) + sin(a) cas(-b)
    fields = cos_y @ (spectrum @ (cos_x + sin_x).T) + sin_y @ (spectrum @ (cos_x - sin_x).T)
    return fields.to(noise.dtype)
