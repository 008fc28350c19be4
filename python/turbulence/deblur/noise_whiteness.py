"""Whether a camera has worked on the frames, judged by how they differ.

A sensor's noise is white. Denoising, demosaicing and compression take its finest part away, and leave a spectrum that
falls gently. Shimmer colours the differences too, but its spectrum plunges towards the aperture's cut-off. Where weak
air lets fine detail through it doesn't, and is known by that detail, which the frames share.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor

from turbulence.optics.psf import radial_frequency
from turbulence.signal.filters import luma, ramp
from turbulence.signal.spectra import hann_window

_PAIRS = 8
_BLOCK = 16  # pixels
_BANDS = (0.25, 0.33, 0.48, 0.55, 0.75)  # cycles per pixel, between which lie four bands
_FAINTEST = 5e-4  # noise below this says nothing, as in frames that were rendered without any


def _neighbours(frames: Tensor, shifts: Tensor) -> Tensor:
    """The brightness (2, pairs, h, w) of some frames and of the next ones, where both show the scene.

    They are moved by whole pixels, which keeps noise white.
    """
    firsts = range(0, len(frames) - 1, math.ceil(len(frames) / _PAIRS))
    room = (torch.tensor(frames.shape[:1:-1]) - _BLOCK) // 2
    steps = shifts.cpu().round().long().diff(dim=0)[firsts].clamp(-room, room)
    moved = [frames[first + 1].roll((-y, -x), (1, 2)) for first, (x, y) in zip(firsts, steps.tolist(), strict=True)]
    left, top = steps.abs().amax(0).tolist()
    both = torch.stack([luma(frames[firsts]), luma(torch.stack(moved))])
    return both[:, :, 0, top : -top or None, left : -left or None]


def _band_powers(pictures: Tensor) -> Tensor:
    """The mean of (N, h, w) pictures, in each band and block: (4, blocks)."""
    blocks = pictures.unfold(1, _BLOCK, _BLOCK).unfold(2, _BLOCK, _BLOCK).flatten(1, 2)
    window = hann_window(_BLOCK, blocks.device)
    power = torch.fft.rfft2((blocks - blocks.mean((2, 3), keepdim=True)) * window).abs().square().mean(0)
    frequency = radial_frequency((_BLOCK, _BLOCK), blocks.device)
    return torch.stack([power[:, (frequency >= low) & (frequency < high)].mean(1) for low, high in pairwise(_BANDS)])


def noise_whiteness(frames: Tensor, shifts: Tensor | None = None) -> float:
    """1 for (T, C, H, W) frames as a sensor gave them, falling to 0 for processed ones.

    `shifts` (T, 2) is how far the camera has moved each picture, as x and y.
    """
    before, after = _neighbours(frames, torch.zeros(len(frames), 2) if shifts is None else shifts)
    changes, sums = _band_powers(after - before), _band_powers(after + before)
    noisy = changes[0] > 1e-12
    if not noisy.any():
        return 1.0
    coarse, _, fine, finest = changes[:, noisy].clamp(min=_FAINTEST**2)
    whitest = coarse / fine <= (coarse / fine).quantile(0.3)  # where the scene adds least
    fall, step, shared = (ratio[whitest].median() for ratio in (coarse / fine, fine / finest, sums[0, noisy] / coarse))
    return 1 - (ramp(step, 1.35, 1.55) * ramp(fall, 2, 3) * ramp(fall, 14, 10) * ramp(shared, 4, 2.5)).item()
