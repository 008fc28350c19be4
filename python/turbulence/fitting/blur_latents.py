"""Each frame's blur, place by place, as the calibrated mean PSF plus a few of the ways in which turbulence varies it."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from turbulence.fitting.filters import Nodes, conjugate_gradients
from turbulence.fitting.registration import membrane
from turbulence.fitting.spectra import Canvas
from turbulence.optics.model import Blur
from turbulence.optics.p2s import trained_p2s
from turbulence.optics.parameters import Optics
from turbulence.optics.zernike import BLUR_MODES, noll_factor

_DRAWS = 2000
_WEAKEST = 0.5  # D/r0; below it the ways stay the same and only shrink


def variations(optics: Optics, size: int, count: int, device: torch.device) -> Tensor:
    """The changes of the PSF that show most in a picture, each one standard deviation: (count, size, size).

    None changes the brightness or, to first order, the position, which is the tilt's business.
    """
    optics = Optics(max(optics.d_over_r0, _WEAKEST), optics.sampling)
    p2s = trained_p2s(device)
    noise = torch.randn(_DRAWS, len(BLUR_MODES), generator=torch.Generator().manual_seed(0))
    weights = p2s((noise @ noll_factor(BLUR_MODES).float().T * optics.phase_scale).to(device))
    psfs = torch.tensordot(weights, p2s.basis_for(optics, size) * _taper(size, device), dims=1)
    psfs = psfs / psfs.sum((1, 2), keepdim=True)
    mean = psfs.mean(0)

    fy, fx = torch.fft.fftfreq(size, device=device)[:, None], torch.fft.rfftfreq(size, device=device)
    scene = 1 / torch.hypot(fy, fx).clamp(min=0.05) ** 0.5

    def as_seen(kernels: Tensor) -> Tensor:
        return torch.view_as_real(torch.fft.rfft2(kernels) * scene).flatten(1)

    shifts, changes = torch.stack(torch.gradient(mean)), psfs - mean
    shifts = shifts - shifts.sum((1, 2), keepdim=True) * mean
    amounts = as_seen(changes) @ torch.linalg.pinv(as_seen(shifts))
    changes = changes - torch.tensordot(amounts, shifts, dims=1)
    seen = as_seen(changes)
    scores = F.normalize(seen @ torch.linalg.eigh(seen.T @ seen).eigenvectors[:, -count:], dim=0)
    return torch.tensordot(scores.T, changes, dims=1) / math.sqrt(_DRAWS)


def _taper(size: int, device: torch.device) -> Tensor:
    """1 in the middle, fading to 0 just outside the support."""
    axis = (torch.arange(size, device=device) - size // 2) / (size // 2 + 1)
    return torch.cos(math.pi / 2 * (3 * torch.hypot(axis[:, None], axis) - 2).clamp(0, 1)) ** 2


class BlurLatents:
    """Gaussian fields at the nodes, one for each variation, with a mean of zero over the frames."""

    def __init__(self, frames: int, nodes: Nodes, canvas: Canvas, gain: Tensor, kernels: Tensor) -> None:
        """`gain` is the mean transfer function on the canvas, and `kernels` are from `variations`."""
        size = kernels.shape[-1]
        self._nodes, self._canvas, self._gain = nodes, canvas, gain
        core = torch.fft.irfft2(gain, canvas.shape).roll((size // 2, size // 2), (0, 1))[:size, :size]
        core = core * _taper(size, gain.device)
        self._basis = torch.cat([core[None] / core.sum(), kernels])
        on_canvas = F.pad(self._basis, (0, canvas.shape[1] - size, 0, canvas.shape[0] - size))
        spectra = torch.fft.rfft2(on_canvas.roll((-(size // 2), -(size // 2)), (1, 2)))
        self._spectra, core_gain = spectra[1:], spectra[0].real
        self.halo = (gain * core_gain + 1e-3) / (core_gain**2 + 1e-3)
        """The mean PSF's faint, wide part. Applied once to the scene, it lets every frame's kernel be small."""
        self.values = gain.new_zeros(frames, len(kernels), *nodes.shape)

    def blur(self, values: Tensor) -> Blur:
        return Blur(F.pad(values, (0, 0, 0, 0, 1, 0), value=1), self._basis, self._nodes.spacing)

    def rms_gain(self) -> Tensor:
        """The root mean square of the frames' transfer functions. It exceeds their mean: lucky frames see more."""
        variance = (self.values.square().mean(0) * self._detail).sum((1, 2)) / self._detail.sum((1, 2))
        return (self._gain**2 + torch.tensordot(variance, (self._spectra * self.halo).abs() ** 2, dims=1)).sqrt()

    def responses(self, scene: Tensor) -> Tensor:
        """What each variation adds to a frame of a (1, H, W) scene on the canvas: (K, H, W)."""
        return self._canvas.filter(scene, self._spectra * self.halo)

    def step(self, gradient: Tensor, responses: Tensor, ridge: float, stiffness: float, relax: float) -> None:
        """A Gauss-Newton step. `responses` are weighted as the mismatch is, and serve for every frame."""
        spacing, (rows, columns) = self._nodes.spacing, self._nodes.shape
        count, height, width = responses.shape
        padded = F.pad(responses, (spacing, columns * spacing - width, spacing, rows * spacing - height))
        hat = (1 - (torch.arange(2 * spacing).to(responses) / spacing - 1).abs()).sqrt()
        cells = padded.unfold(1, 2 * spacing, spacing).unfold(2, 2 * spacing, spacing) * (hat[:, None] * hat)
        cells = cells.flatten(3).movedim(0, 2)
        curvature = cells @ cells.mT / relax
        self._detail = curvature.diagonal(dim1=2, dim2=3).permute(2, 0, 1)
        inverse = torch.linalg.inv(curvature + (ridge + 4 * stiffness) * torch.eye(count).to(curvature))

        def prior(values: Tensor) -> Tensor:
            return ridge * values + stiffness * membrane(values)

        self.values = self.values + conjugate_gradients(
            lambda step: torch.einsum("hwkl,tlhw->tkhw", curvature, step) + prior(step),
            -gradient - prior(self.values),
            lambda residual: torch.einsum("hwkl,tlhw->tkhw", inverse, residual),
            steps=4,
        )
        self.values -= self.values.mean(0)
