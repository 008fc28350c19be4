"""Whole-frame shifts too large for a flow to find: a drifting mount, or a hand-held camera."""

import torch
from torch import Tensor

from turbulence.fitting.filters import smooth

_NEAR = 3  # pixels that a flow finds by itself


def large_shifts(pictures: Tensor) -> Tensor:
    """For (T, 1, H, W) pictures, the constant flow (T, 2) that lays each on the middle one, or 0 if it is near.

    It reaches a third of each side. A far match must be clearly better than any near one, as in a row of like
    windows it is not.
    """
    detail = (pictures - smooth(pictures, 4))[:, 0]
    middle, everywhere = detail[len(detail) // 2], torch.ones_like(detail[0])
    height, width = middle.shape
    dy, dx = (torch.arange(-(side // 3), side // 3 + 1, device=pictures.device) for side in (height, width))

    def correlate(moving: Tensor, fixed: Tensor) -> Tensor:
        shape = (2 * height, 2 * width)
        return torch.fft.irfft2(torch.fft.rfft2(moving, shape) * torch.fft.rfft2(fixed, shape).conj())[..., dy, :][
            ..., dx
        ]

    energy = correlate(detail**2, everywhere) * correlate(everywhere, middle**2)
    energy = energy.maximum(0.02 * energy.amax((1, 2), keepdim=True))  # blank parts match anything
    mismatch = (1 - correlate(detail, middle) / (energy + 1e-20).sqrt()).flatten(1)
    shifts = torch.cartesian_prod(dy, dx).flip(1).to(pictures)
    best, near = mismatch.min(1), mismatch[:, shifts.abs().amax(1) <= _NEAR].amin(1)
    return shifts[best.indices] * (best.values + 0.05 < near / 2)[:, None]
