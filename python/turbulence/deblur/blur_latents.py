"""Each frame's blur, place by place: the calibrated mean PSF plus the main ways in which turbulence varies it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from turbulence.motion.registration import membrane
from turbulence.optics.model import Blur
from turbulence.optics.p2s import trained_p2s
from turbulence.optics.parameters import Optics
from turbulence.optics.zernike import BLUR_MODES, noll_factor
from turbulence.signal.filters import Nodes, conjugate_gradients
from turbulence.signal.spectra import Canvas, ring_means

_DRAWS = 2000
_WEAKEST = 0.5  # D/r0; below it the ways stay the same and only shrink


@dataclass(frozen=True)
class BlurSettings:
    variations: int = 24
    spacing: int = 16
    """Pixels between nodes."""
    reach: int = 12
    """The largest kernel's radius in pixels. Time grows as its square."""
    ridge: float = 1.0
    stiffness: float = 1.5
    """The prices of a variation's size and of its change between nodes. Less follows noise."""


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
    """Gaussian fields at the nodes of frames of one `size`, one for each variation, averaging zero over the frames."""

    def __init__(
        self, frames: int, size: Sequence[int], canvas: Canvas, mtf: Tensor, optics: Optics, settings: BlurSettings
    ) -> None:
        device = mtf.device
        self._settings, self._canvas, self._mtf = settings, canvas, mtf
        self._nodes = Nodes(size, settings.spacing)
        self.mean_gain = canvas.gain(mtf)

        reach = min(max(math.ceil(optics.sampling * (2 + 0.6 * optics.d_over_r0)), 4), settings.reach)
        support = 2 * reach + 1
        core = torch.fft.irfft2(self.mean_gain, canvas.shape).roll((reach, reach), (0, 1))[:support, :support]
        core = core * _taper(support, device)
        self._basis = torch.cat([core[None] / core.sum(), variations(optics, support, settings.variations, device)])
        on_canvas = F.pad(self._basis, (0, canvas.shape[1] - support, 0, canvas.shape[0] - support))
        spectra = torch.fft.rfft2(on_canvas.roll((-reach, -reach), (1, 2)))
        core_gain = spectra[0].real
        self.halo = (self.mean_gain * core_gain + 1e-3) / (core_gain**2 + 1e-3)
        """The mean PSF's faint, wide part. Applied once to the scene, it lets every frame's kernel be small."""
        self._spectra = spectra[1:] * self.halo

        self.values = mtf.new_zeros(frames, settings.variations, *self._nodes.shape)
        # For each variation and node: how much the scene reveals of it, and the variance of what stays unknown.
        self._revealed, self._unknown = torch.ones_like(self.values[0]), torch.zeros_like(self.values[0])

    def blur(self, values: Tensor) -> Blur:
        return Blur(F.pad(values, (0, 0, 0, 0, 1, 0), value=1), self._basis, self._nodes.spacing)

    def responses(self, scene: Tensor) -> Tensor:
        """What each variation adds to a frame of a (1, H, W) scene on the canvas: (K, H, W)."""
        return self._canvas.filter(scene, self._spectra)

    def rms_mtf(self) -> Tensor:
        """The root mean square of the frames' transfer functions. It exceeds their mean: lucky frames see more."""
        variance = (self.values.square().mean(0) * self._revealed).sum((1, 2)) / self._revealed.sum((1, 2))
        power = torch.tensordot(variance, self._spectra.abs() ** 2, dims=1)
        return (self._mtf**2 + ring_means(power, self._canvas.shape)).sqrt()

    def variance_gradient(self, scene: Tensor, crop: Callable[[Tensor], Tensor]) -> Tensor:
        """What not knowing the blurs adds to the scene's gradient. Without it, fitted noise would pass for detail.

        `crop` takes a frame's pixels to the picture on the canvas.
        """
        variance = self._canvas.embed(crop(self._nodes.spread(self._unknown)))
        spectra = torch.fft.rfft2(variance * self.responses(scene)) * self._spectra.conj()
        return torch.fft.irfft2(spectra.sum(0, keepdim=True), self._canvas.shape)

    def _curvature(self, responses: Tensor) -> Tensor:
        """(h, w, K, K), with each pixel shared out among its nodes. That bounds the true one, so no step overshoots."""
        spacing, (rows, columns), (_, height, width) = self._nodes.spacing, self._nodes.shape, responses.shape
        padded = F.pad(responses, (spacing, columns * spacing - width, spacing, rows * spacing - height))
        hat = (1 - (torch.arange(2 * spacing, device=responses.device) / spacing - 1).abs()).sqrt()
        cells = padded.unfold(1, 2 * spacing, spacing).unfold(2, 2 * spacing, spacing) * (hat[:, None] * hat)
        cells = cells.flatten(3).movedim(0, 2)
        return cells @ cells.mT

    def step(self, gradient: Tensor, responses: Tensor) -> None:
        """A Gauss-Newton step. `responses`, at a frame's pixels, are weighted as the mismatch is."""
        ridge, stiffness, curvature = self._settings.ridge, self._settings.stiffness, self._curvature(responses)
        diagonal = (ridge + 4 * stiffness) * torch.eye(len(responses), device=curvature.device)
        inverse = torch.linalg.inv_ex(curvature + diagonal).inverse  # `inv` would wait for a GPU, to check it
        self._revealed = torch.einsum("hwkk->khw", curvature) + 1e-12
        self._unknown = torch.einsum("hwkk->khw", inverse)

        def prior(values: Tensor) -> Tensor:
            return ridge * values + stiffness * membrane(values)

        step = conjugate_gradients(
            lambda step: torch.einsum("hwkl,tlhw->tkhw", curvature, step) + prior(step),
            -gradient - prior(self.values),
            lambda residual: torch.einsum("hwkl,tlhw->tkhw", inverse, residual),
            steps=4,
        )
        self.values += step - step.mean(0)
