"""How the frames' transfer functions stray from the stack's, ring by ring, in the patches that have most detail.

Defocus and astigmatism change a wave's amplitude, and coma its phase. In Kolmogorov air each has one curve over
frequency for each D/r0, whatever the scene.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from turbulence.optics.psf import radial_frequency
from turbulence.signal.filters import smooth
from turbulence.signal.spectra import hann_window

_PATCH, _MOST_PATCHES = 32, 64
_RINGS = 16  # one for each cycle across a patch
SPECKLE_FREQUENCIES = tuple(ring / _PATCH for ring in range(1, _RINGS + 1))


def _patch_spectra(pictures: Tensor) -> Tensor:
    """Of (N, H, W) pictures, in the first one's richest patches: (N, patches, frequencies)."""
    detail = pictures - smooth(pictures, 1)  # or coarse waves would leak into every ring
    detail = F.pad(detail, [max(_PATCH - side, 0) * end for side in reversed(detail.shape[1:]) for end in (0, 1)])
    patches = detail.unfold(1, _PATCH, _PATCH // 2).unfold(2, _PATCH, _PATCH // 2)
    window = hann_window(_PATCH, pictures.device)
    energy = (patches[0] * window).square().sum((2, 3))
    richest = energy.flatten().topk(min(energy.numel(), _MOST_PATCHES)).indices
    return torch.fft.rfft2(patches[:, richest // energy.shape[1], richest % energy.shape[1]] * window).flatten(2)


def speckle(picture: Tensor, deviations: Tensor) -> Tensor:
    """Eight curves, from an (H, W) stack of unit contrast and its frames' (T, H, W) deviations."""
    spectra = _patch_spectra(torch.cat([picture[None], deviations]))
    ring = (radial_frequency((_PATCH, _PATCH), picture.device).flatten() * _PATCH).round()
    members = (ring[:, None] == torch.arange(1, _RINGS + 1, device=ring.device)).float()

    power = spectra[0].abs().square() + 1e-10
    # A strong wave shows the blur above the noise. All of them together show the noise too.
    strong = power / (power + 4 * (power.mean(0) @ (members / members.sum(0))) @ members.T + 1e-10)

    def mean(values: Tensor, weight: Tensor = strong**2) -> Tensor:
        return ((values * weight).sum(0) @ members) / (weight.sum(0) @ members)

    turned = spectra[1:] * (spectra[0].conj() * power.rsqrt())
    louder, sideways, level = turned.real, turned.imag.square(), mean(power)
    amplitude, phase = louder.square().mean(0) + 1e-10, sideways.mean(0) + 1e-10
    everywhere = torch.ones_like(power)
    ratios = [
        level / mean(power, everywhere),
        mean(amplitude) / level,
        mean(phase) / mean(amplitude),
        mean(amplitude + phase) / mean(amplitude + phase, everywhere),
        mean(amplitude + phase, everywhere) / mean(power, everywhere),
        mean(power, everywhere),
    ]
    spread = mean(amplitude + phase) ** 1.5
    skews = [mean((louder**3).mean(0)) / spread, mean((louder * sideways).mean(0)) / spread]
    return torch.cat([torch.stack(ratios).log(), 4 * torch.stack(skews)])
