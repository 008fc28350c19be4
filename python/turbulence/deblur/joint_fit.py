"""The joint fit, a multi-frame deconvolution: the image, and every frame's tilt and blur, from the stack onwards.

The frames are registered first, so the tilts are what registration left, and all frames share one geometry. That
lets one curvature matrix serve every frame's Gauss-Newton step, and a few steps do the work of hundreds of Adam's.
Only brightness is fitted frame by frame; the colour differences keep the stack's data.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from turbulence.deblur.blur_latents import BlurLatents, BlurSettings
from turbulence.fusion.stacking import Stack, fine_variance
from turbulence.motion.registration import flow_step
from turbulence.optics.model import tilt_then_blur
from turbulence.optics.parameters import Optics
from turbulence.optics.resampling import displace
from turbulence.progress import Advance
from turbulence.signal.colour import to_opponent
from turbulence.signal.filters import Nodes, differences, slopes, smooth
from turbulence.signal.spectra import Canvas


@dataclass(frozen=True)
class JointSettings:
    rounds: int = 2
    """Of fitting the frames' tilts and blurs, and then the image."""
    steps: int = 2
    """Gauss-Newton steps for the tilts and blurs in each round."""
    share: float = 0.6
    """Of the fit in the result, beside the deconvolved stack. Their errors differ, so a mix beats either."""
    tilt_stiffness: float = 80.0
    """The price of a tilt's roughness, relative to that of the registration. Less follows speckle and noise."""
    noise_floor: float = 0.03
    """No frame is trusted beyond this share of the picture's rms slope."""
    blur: BlurSettings = BlurSettings()  # noqa: RUF009 (frozen)


_MARGIN = 8  # pixels of scene beyond the frames, which their blur reaches into
_TILT_DAMPING = 0.5  # tilt and blur step at once, and could each explain the same mismatch
_WEAKEST_GAIN = 0.02  # the fit corrects nothing where the frames pass less than this


class _Fit:
    """Frames as `tilt_then_blur` of one scene. The scene lives on a canvas; frames and their fields have a margin."""

    def __init__(self, frames: Tensor, stack: Stack, mtf: Tensor, optics: Optics, settings: JointSettings) -> None:
        flow = stack.nodes.spread(stack.flow)
        self.canvas = Canvas(frames.shape[-2:], frames.device)
        self._frames, self._seen = _pad(displace(to_opponent(frames)[:, :1], flow)), _pad(stack.seen(flow))
        self._count = self._seen.sum(0).clamp(min=1)
        self._floor = (settings.noise_floor * stack.contrast) ** 2

        size = self._frames.shape[-2:]
        self._nodes = Nodes(size, stack.nodes.spacing)
        self._tilts = frames.new_zeros(len(frames), 2, *self._nodes.shape)
        self._stiffness = settings.tilt_stiffness / (differences(stack.flow).square().mean() + 1e-4)
        self.blurs = BlurLatents(len(frames), size, self.canvas, mtf, optics, settings.blur)

    def _window(self, scenes: Tensor) -> Tensor:
        height, width = self._frames.shape[-2:]
        return scenes.roll((_MARGIN, _MARGIN), (-2, -1))[..., :height, :width]

    @torch.enable_grad()
    def _predict(self, scene: Tensor, tilts: Tensor, blurs: Tensor) -> Tensor:
        hazy = self._window(self.canvas.filter(scene, self.blurs.halo))
        return tilt_then_blur(hazy[None], self._nodes.spread(tilts), self.blurs.blur(blurs))

    def _residuals(self, predicted: Tensor) -> tuple[Tensor, Tensor]:
        """The mismatch that all frames share, which is the image's doing, and each frame's own."""
        residuals = (predicted.detach() - self._frames) * self._seen
        shared = residuals.sum(0) / self._count
        return shared, residuals - shared * self._seen

    def _variance(self, own: Tensor) -> Tensor:
        return fine_variance(_crop(own)) * len(own) / _crop(self._count)

    def step(self, scene: Tensor) -> None:
        """Improve every frame's tilt and blur, given the scene."""
        tilts, blurs = (values.clone().requires_grad_() for values in (self._tilts, self.blurs.values))
        predicted = self._predict(scene, tilts, blurs)
        _, own = self._residuals(predicted)
        # Between the noise that will remain and the whole mismatch that there is now.
        variance = (self._variance(own) + _crop(own).square().mean(0)) / 2
        weight = _pad(1 / (smooth(variance, 3) + self._floor))
        by_tilt, by_blur = _pull_back(weight * own, predicted, tilts, blurs)

        step = flow_step(self._tilts, slopes(predicted), -by_tilt, weight * self._seen, self._nodes, self._stiffness)
        self._tilts += _TILT_DAMPING * (step - step.mean(0))
        self.blurs.step(by_blur, self._window(self.blurs.responses(scene)) * weight.sqrt())

    def as_one_frame(self, scene: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The picture, noise variance and MTF of a single frame that would pull on the scene as all of them do."""
        canvas, blurs, unknown = self.canvas, self.blurs, scene.clone().requires_grad_()
        predicted = self._predict(unknown, self._tilts, blurs.values)
        shared, own = self._residuals(predicted)
        (gradient,) = _pull_back(own / len(own), predicted, unknown)
        gradient += blurs.variance_gradient(scene, _crop)

        mtf = blurs.rms_mtf()
        gain = canvas.gain(mtf)
        picture = (
            canvas.filter(scene, gain)
            - canvas.filter(gradient, gain / (gain**2 + _WEAKEST_GAIN**2))
            - canvas.filter(canvas.extend(_crop(shared)), (blurs.mean_gain + 1e-3) / (gain + 1e-3))
        )
        return canvas.crop(picture), self._variance(own) / (_crop(self._count) - 1).clamp(min=0.1), mtf


@torch.enable_grad()
def _pull_back(residuals: Tensor, predicted: Tensor, *unknowns: Tensor) -> tuple[Tensor, ...]:
    # As a sum, because `grad_outputs` makes torch import sympy, which takes a quarter of a second.
    return torch.autograd.grad((predicted * residuals).sum(), unknowns)


def _pad(pictures: Tensor) -> Tensor:
    return F.pad(pictures, (_MARGIN,) * 4)


def _crop(pictures: Tensor) -> Tensor:
    return pictures[..., _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]


@torch.no_grad()
def fit_jointly(
    frames: Tensor,
    stack: Stack,
    mtf: Tensor,
    optics: Optics,
    sharp: Tensor,
    settings: JointSettings,
    advance: Advance,
    deconvolve: Callable[[Tensor, Tensor, Tensor], Tensor],
) -> Tensor:
    """Improve `sharp`, the (C, H, W) deconvolved stack of the frames.

    `deconvolve` takes a picture in opponent colours, its noise variance and its MTFs.
    """
    fit = _Fit(frames, stack, mtf, optics, settings)
    blurred, noise, mtfs = to_opponent(stack.image), stack.noise.clone(), mtf.repeat(len(sharp), 1)
    share = 1 / (settings.rounds * (settings.steps + 1))
    for _ in range(settings.rounds):
        scene = fit.canvas.extend(to_opponent(sharp)[:1])
        for _ in range(settings.steps):
            fit.step(scene)
            advance(share)
        blurred[:1], noise[:1], mtfs[0] = fit.as_one_frame(scene)
        sharp = deconvolve(blurred, noise, mtfs)
        advance(share)
    return sharp
