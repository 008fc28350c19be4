"""Whole-frame shifts too large for a flow to find: a drifting mount, or a hand-held camera."""

import torch
import torch.nn.functional as F
from torch import Tensor

from turbulence.signal.filters import smooth
from turbulence.signal.spectra import fast_length

_NEAR = 3  # pixels that a flow finds by itself


def _mismatches(pictures: Tensor, reference: Tensor, reach: float) -> tuple[Tensor, Tensor]:
    """One less the correlation of detail (T, rows, columns), at each constant flow (rows, columns, 2) that lays
    (T, 1, H, W) pictures on a (1, H, W) reference. The flows reach that share of each side."""
    detail, fixed = ((one - smooth(one, 4))[..., 0, :, :] for one in (pictures, reference))
    limits = [int(side * reach) for side in fixed.shape]
    shape = [fast_length(side + limit) for side, limit in zip(fixed.shape, limits, strict=True)]
    dy, dx = (torch.arange(-limit, limit + 1, device=pictures.device) for limit in limits)

    def correlate(moving: Tensor, still: Tensor) -> Tensor:
        product = torch.fft.rfft2(moving, shape) * torch.fft.rfft2(still, shape).conj()
        return torch.fft.irfft2(product, shape).roll(limits, (-2, -1))[..., : len(dy), : len(dx)]

    everywhere = torch.ones_like(fixed)
    energy = correlate(detail**2, everywhere) * correlate(everywhere, fixed**2)
    energy = energy.maximum(0.02 * energy.amax((1, 2), keepdim=True))  # blank parts match anything
    shifts = torch.stack(torch.meshgrid(dx, dy, indexing="xy"), -1).to(pictures)
    return 1 - correlate(detail, fixed) / (energy + 1e-20).sqrt(), shifts


def large_shifts(pictures: Tensor) -> Tensor:
    """For (T, 1, H, W) pictures, the constant flow (T, 2) that lays each on the middle one, or 0 if it is near.

    It reaches a third of each side. A far match must be clearly better than any near one, as in a row of like
    windows it is not.
    """
    mismatch, shifts = _mismatches(pictures, pictures[len(pictures) // 2], 1 / 3)
    mismatch, shifts = mismatch.flatten(1), shifts.flatten(0, 1)
    best, near = mismatch.min(1), mismatch.masked_fill(shifts.abs().amax(1) > _NEAR, torch.inf).amin(1)
    return shifts[best.indices] * (best.values + 0.05 < near / 2)[:, None]


def fine_shifts(pictures: Tensor, reference: Tensor) -> tuple[Tensor, Tensor]:
    """The constant flow (T, 2) that lays each of (T, 1, H, W) pictures on a (1, H, W) reference, to a fraction of a
    pixel, and how well their detail then correlates (T,).

    It reaches half of each side. Of matches that are about as good as each other, it takes the nearest.
    """
    mismatch, shifts = _mismatches(pictures, reference, 1 / 2)
    centre, shifts = mismatch[:, 1:-1, 1:-1], shifts[1:-1, 1:-1]
    sides = [mismatch[:, 1:-1, :-2], mismatch[:, :-2, 1:-1], mismatch[:, 1:-1, 2:], mismatch[:, 2:, 1:-1]]
    dip = centre <= torch.minimum(torch.minimum(*sides[:2]), torch.minimum(*sides[2:])) + 1e-4
    distance = shifts.norm(dim=-1)
    cost = (centre + 0.05) * (1 + distance / (distance + 2 * _NEAR))
    best = torch.where(dip, cost, cost + 10).flatten(1).argmin(1)
    row, column = best // centre.shape[2], best % centre.shape[2]
    at = torch.arange(len(pictures), device=pictures.device), row, column
    before, after = torch.stack([side[at] for side in sides], 1).chunk(2, 1)
    curvature = F.relu(before + after - 2 * centre[at][:, None]) + 1e-3
    return shifts[row, column] + ((before - after) / (2 * curvature)).clamp(-0.5, 0.5), 1 - centre[at]
