"""The default's joint fit: the image, and every frame's tilt and blur, from the deconvolved stack onwards."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from turbulence.fitting.blur_latents import BlurLatents, variations
from turbulence.fitting.colour import to_opponent
from turbulence.fitting.deconvolution import Deconvolver
from turbulence.fitting.filters import Nodes, differences, slopes, smooth
from turbulence.fitting.registration import flow_step
from turbulence.fitting.stacking import Stack, fine_variance
from turbulence.optics.model import tilt_then_blur
from turbulence.optics.parameters import Optics
from turbulence.optics.resampling import displace, in_view
from turbulence.progress import Advance

_PAD = 8


@dataclass(frozen=True)
class JointSettings:
    steps: int = 12
    variations: int = 24
    spacing: int = 8
    largest_support: int = 25
    tilt_stiffness: float = 1.0
    blur_ridge: float = 0.5
    blur_stiffness: float = 2.0
    relax: float = 1.0
    first: float = 1.5
    last: float = 1.0
    lucky: float = 1.0
    inv: float = 0.03
    xrelax: float = 0.6
    vmix: float = 0.5
    warm: int = 2
    trelax: float = 0.0
    nmix: float = 0.0
    vs: float = 1.0


def fit_jointly(
    frames,
    stack: Stack,
    mtf: Tensor,
    optics: Optics,
    solver: Deconvolver,
    settings: JointSettings,
    advance: Advance,
    debug=None,
):
    canvas, device = solver.canvas, frames.device
    count, _, height, width = frames.shape
    pad = (_PAD,) * 4
    size = (height + 2 * _PAD, width + 2 * _PAD)
    flow = stack.nodes.spread(stack.flow)
    data = F.pad(displace(to_opponent(frames)[:, :1], flow), pad)
    inside = F.pad(in_view(flow), pad)

    def window(scene: Tensor) -> Tensor:
        return scene.roll((_PAD, _PAD), (-2, -1))[..., : size[0], : size[1]]

    def unpad(x):
        return x[..., _PAD:-_PAD, _PAD:-_PAD]

    nodes = Nodes(size, stack.nodes.spacing, device)
    seen = unpad(inside).sum(0).clamp(min=1)
    start = F.pad(stack.flow, (_PAD // nodes.spacing,) * 4, mode="replicate")
    tilt = torch.zeros_like(start)
    stiffness = settings.tilt_stiffness / (differences(start).square().mean() + 1e-4)
    support = min(2 * math.ceil(optics.sampling * (2 + 0.6 * optics.d_over_r0)) + 1, settings.largest_support)
    support = max(support, 9)
    gain = canvas.gain(mtf)
    blurs = BlurLatents(
        count,
        Nodes(size, settings.spacing, device),
        canvas,
        gain,
        variations(optics, support, settings.variations, device),
    )
    blurred, noise = to_opponent(stack.image).clone(), stack.noise.clone()
    gains = gain.expand(len(blurred), -1, -1).clone()
    floor = (solver.settings.noise_floor * solver.contrast) ** 2

    for step in range(settings.steps):
        scene = solver.sharp[:1].clone().requires_grad_()
        dense, values = nodes.spread(tilt).requires_grad_(), blurs.values.clone().requires_grad_()
        with torch.enable_grad():
            predicted = tilt_then_blur(window(canvas.filter(scene, blurs.halo))[None], dense, blurs.blur(values))
        residual = (predicted.detach() - data) * inside
        total = smooth(unpad(residual).square().mean(0), 3) * count / seen
        fine = fine_variance(unpad(residual)) * count / seen
        variance = torch.lerp(fine, total, settings.vmix) + floor * count * 0.25
        weight = F.pad(1 / smooth(variance, 2)[None], pad)
        by_tilt, by_blur = torch.autograd.grad(predicted, (dense, values), weight * residual, retain_graph=True)
        if step >= settings.warm:
            (by_scene,) = torch.autograd.grad(predicted, scene, residual)
            rms = gains[0] = torch.lerp(gain, blurs.rms_gain(), settings.lucky)
            correction = canvas.crop(canvas.filter(by_scene, rms / (rms**2 + settings.inv**2))) / seen
            blurred[:1] = canvas.crop(canvas.filter(scene.detach(), rms)) - settings.xrelax * correction
            noise[:1] = settings.vs * torch.lerp(fine, total, settings.nmix) / seen
            share = (step - settings.warm) / max(settings.steps - settings.warm - 1, 1)
            solver.step(blurred, noise, gains, settings.first ** (1 - share) * settings.last**share)

        if settings.trelax:
            tilt = tilt + settings.trelax * flow_step(
                tilt - start, slopes(predicted.detach()), -nodes.collect(by_tilt), weight * inside, nodes, stiffness
            )
            tilt = tilt - tilt.mean(0)
        blurs.step(
            by_blur,
            window(blurs.responses(scene.detach())) * weight[0].sqrt(),
            settings.blur_ridge,
            settings.blur_stiffness,
            settings.relax,
        )
        if debug:
            debug(step, residual, blurs, canvas.crop(solver.sharp))
        advance(1 / settings.steps)
    return canvas.crop(solver.sharp)
