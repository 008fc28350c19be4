"""TMFS as published. The paper fixes the structure and the lucky threshold; the other values are ours."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor, nn

from turbulence.descent import Adam, take_steps
from turbulence.optics.model import Blur, psf_support, tilt_then_blur
from turbulence.optics.p2s import trained_p2s
from turbulence.optics.parameters import Optics
from turbulence.optics.resampling import displace
from turbulence.optics.zernike import BLUR_MODES, noll_factor
from turbulence.progress import Advance
from turbulence.signal.filters import Nodes
from turbulence.tmfs.free_fields import FreeBlurs, FreeTilts
from turbulence.tmfs.image_network import ImageNetwork
from turbulence.tmfs.losses import canny_edges, gradient_loss, lucky_loss, reconstruction_loss, steepness
from turbulence.tmfs.shared_fields import BlurFields, SharedCorrelation, TiltFields
from turbulence.tmfs.sparse_deblurring import SparseSettings, deblur

_WARM_UP_PIXELS = 2048
_WARM_UP_SHARE = 0.04  # of the time


@dataclass(frozen=True)
class PaperSettings:
    steps: int = 240
    warm_up_steps: int = 1200
    """Fitting the image network to the frames' mean."""
    width: int = 96
    waves: int = 512
    finest: float = 0.3
    """The positional encoding's highest frequency, in cycles per pixel."""
    optics: Optics = Optics(d_over_r0=2, sampling=2)  # noqa: RUF009 (frozen)
    """D/r0 is where c1 and c2 start. The sampling is that of the PSF basis, which stays fixed."""
    correlation: Literal["shared", "per-frame", "none"] = "shared"
    """Whether the frames share c1 and c2, each has its own, or the fields are fitted with no curves at all."""
    tilt_step: int = 4
    blur_spacing: int = 16
    tilt_length: float = 16.0
    blur_length: float = 24.0
    """Where the correlations start, in pixels."""
    mask_threshold: float = 0.005
    """alpha_p, relative to the peak amplitude. Lower lets the tilt copy the scene."""
    gradient_weight: float = 0.05
    canny_thresholds: tuple[int, int] = (40, 100)
    lucky_weight: float = 0.003
    lucky_threshold: float = 0.8
    worst_frame_weight: float = 2.0
    warm_up_rate: float = 5e-3
    image_rate: float = 3e-3
    tilt_rate: float = 0.015
    blur_rate: float = 0.025
    correlation_rate: float = 5e-3
    sparse: SparseSettings | None = None
    """With these there is no blur module, and L0-sparse deblurring follows the fit."""


ABLATIONS: dict[str, dict[str, Any]] = {
    "own-curves": {"correlation": "per-frame"},
    "free-fields": {"correlation": "none"},
    "no-mask": {"mask_threshold": 0},
    "no-lucky": {"lucky_weight": 0},
    "no-gradient": {"gradient_weight": 0},
    "T+L0": {"sparse": SparseSettings()},
}
"""What each changes in `PaperSettings`."""


def _start_from_mean(image: ImageNetwork, frames: Tensor, settings: PaperSettings, seed: int) -> None:
    mean, steps, generator = frames.mean(0), settings.warm_up_steps, torch.Generator().manual_seed(seed)
    samples = torch.randint(mean[0].numel(), (steps, _WARM_UP_PIXELS), generator=generator).to(frames.device)
    paces = (torch.arange(steps, device=frames.device) / steps * math.pi / 2).cos() ** 2
    adam = Adam((image.parameters(), settings.warm_up_rate), eps=1e-8)
    for _ in take_steps(lambda pixels, pace: adam.step(image.error_at(pixels, mean), pace), samples, paces):
        pass


def _fields(count: int, size: torch.Size, settings: PaperSettings) -> tuple[nn.Module, nn.Module]:
    step, spacing, mask = settings.tilt_step, settings.blur_spacing, settings.mask_threshold
    rms, phase = max(settings.optics.tilt_rms, 0.1), max(settings.optics.phase_scale, 0.1)
    mixing = noll_factor(BLUR_MODES)
    if settings.correlation == "none":
        fine, coarse = (Nodes(size, pixels) for pixels in (step, spacing))
        return FreeTilts(count, fine, rms), FreeBlurs(count, coarse, phase * mixing)
    sets = {"shared": 1, "per-frame": count}[settings.correlation]
    of_tilt = SharedCorrelation(sets, size, step, rms**2, settings.tilt_length)
    of_blur = SharedCorrelation(sets * len(BLUR_MODES), size, spacing, phase**2, settings.blur_length)
    return TiltFields(of_tilt, count, size, mask), BlurFields(of_blur, count, size, mask, spacing, mixing)


def _unknowns(frames: Tensor, settings: PaperSettings, seed: int) -> tuple[ImageNetwork, nn.Module, nn.Module]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        image = ImageNetwork(frames.shape[1:], settings.width, settings.waves, settings.finest)
        tilts, blurs = _fields(len(frames), frames.shape[-2:], settings)
    return image.to(frames.device), tilts.to(frames.device), blurs.to(frames.device)


def _objective(frames: Tensor, settings: PaperSettings) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
    """Equation 14, as a function of the image (1, C, H, W), the tilts and the Zernike coefficients."""
    p2s = trained_p2s(frames.device)
    support = psf_support(settings.optics)
    basis = p2s.basis_for(replace(settings.optics, d_over_r0=0), support)  # the 19 modes, and no blur from the rest
    edges, observed_steepness = canny_edges(frames, settings.canny_thresholds), steepness(frames)

    def loss(sharp: Tensor, tilt: Tensor, zernike: Tensor) -> Tensor:
        if settings.sparse:  # both other losses speak of the blur module
            return reconstruction_loss(displace(sharp, tilt), frames, settings.worst_frame_weight)
        blur = Blur(p2s(zernike), basis, settings.blur_spacing)
        total = reconstruction_loss(tilt_then_blur(sharp, tilt, blur), frames, settings.worst_frame_weight)
        if settings.gradient_weight:
            with_blur_frozen = tilt_then_blur(sharp, tilt, replace(blur, weights=blur.weights.detach()))
            total = total + settings.gradient_weight * gradient_loss(with_blur_frozen, observed_steepness, edges)
        return total + settings.lucky_weight * lucky_loss(p2s.strehl(blur.weights), settings.lucky_threshold)

    return loss


@torch.enable_grad()
def fit_as_published(frames: Tensor, settings: PaperSettings, seed: int, advance: Advance) -> Tensor:
    """The sharp image (C, H, W) behind (T, C, H, W) frames in [0, 1]."""
    image, tilts, blurs = _unknowns(frames, settings, seed)
    _start_from_mean(image, frames, settings, seed)
    advance(_WARM_UP_SHARE)

    loss = _objective(frames, settings)
    curves = [each for fields in (tilts, blurs) for each in fields.parameters() if each is not fields.noise]
    adam = Adam(
        (image.parameters(), settings.image_rate),
        ([tilts.get_parameter("noise")], settings.tilt_rate),
        ([blurs.get_parameter("noise")], settings.blur_rate),
        (curves, settings.correlation_rate),
    )
    # Adam's first steps are all of full size, which would wipe out the image's start.
    steps = torch.arange(settings.steps, device=frames.device)
    paces = torch.minimum((steps + 1) / 20, 2 - 2 * steps / settings.steps).clamp(max=1)

    for _ in take_steps(lambda pace: adam.step(loss(image()[None], tilts(), blurs()), pace), paces):
        advance((1 - _WARM_UP_SHARE) / settings.steps)
    return deblur(image().detach(), settings.sparse) if settings.sparse else image().detach()
