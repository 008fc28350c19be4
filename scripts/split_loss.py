"""Where a still's decibels go, by telling the fit more and more of the truth: `python scripts/split_loss.py`."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from reproduction import run, say_means
from torch import Tensor
from typer import Option

from turbulence import restore_image
from turbulence.deblur.calibration import Calibration, Sample, calibrate
from turbulence.deblur.deconvolution import deconvolve
from turbulence.deblur.joint_fit import JointSettings, fit_jointly
from turbulence.evaluation import Case, Comparison, compare
from turbulence.fusion.stacking import stack_frames
from turbulence.motion.registration import RegistrationSettings
from turbulence.motion.tracks import invert
from turbulence.optics.model import Blur, tilt_then_blur
from turbulence.optics.parameters import Optics
from turbulence.optics.resampling import displace
from turbulence.signal.filters import Nodes, conjugate_gradients, luma
from turbulence.signal.spectra import Canvas, ring_means

sys.path.append(str(Path(__file__).parents[1]))  # for `training`, which is not installed
from training import development
from training.scenes import log_uniform
from training.screens import through_screens
from training.sequences import MARGIN, Shoot

FRAMES, STEPS = 20, 20
WEAKEST_GAIN = 0.01
SPECTRUM = (64, 64)


def transfer_functions(blur: Blur) -> tuple[Tensor, Tensor]:
    """The radial curves of the PSFs' mean, and of their rms."""
    psfs = torch.einsum("tkhw,kyx->thwyx", blur.weights[..., ::2, ::2], blur.basis).flatten(0, 2)
    spectra = torch.fft.rfft2(psfs / psfs.sum((1, 2), keepdim=True), SPECTRUM)
    return ring_means(spectra.mean(0).abs(), SPECTRUM), ring_means(spectra.abs().square().mean(0), SPECTRUM).sqrt()


def with_true_mean_blur(frames: Tensor, blur: Calibration, settings: RegistrationSettings) -> Tensor:
    """The default's stages, without the estimator's MTF."""
    stack, _ = stack_frames(frames, settings)

    def sharpened(blurred: Tensor, noise: Tensor, mtf: Tensor) -> Tensor:
        return deconvolve(blurred, noise, replace(blur, mtf=mtf))

    sharp = sharpened(stack.image, stack.noise, blur.mtf)
    return fit_jointly(frames, stack, blur.mtf, blur.optics, sharp, JointSettings(), lambda share: None, sharpened)


def with_true_psfs(
    frames: Tensor, film: Callable[[Tensor], Tensor], blur: Calibration, truth: Tensor, start: Tensor
) -> Tensor:
    """The least-squares scene, seen through the frames' rms blur so that its noise is about white, and deconvolved."""
    canvas = Canvas(start.shape[-2:], start.device)
    gain, variance = canvas.gain(blur.mtf), (film(truth) - frames).var().expand_as(start) / len(frames)

    def gradient(scene: Tensor, targets: Tensor | float) -> Tensor:
        scene = scene.clone().requires_grad_()
        return torch.autograd.grad((film(scene) - targets).square().sum() / (2 * len(frames)), scene)[0]

    change = conjugate_gradients(
        lambda step: gradient(step[0], 0)[None] + WEAKEST_GAIN**2 * step,
        -gradient(start, frames)[None],
        lambda residual: canvas.crop(canvas.filter(canvas.embed(residual), 1 / (gain**2 + 4 * WEAKEST_GAIN**2))),
        steps=STEPS,
    )
    blurred = canvas.crop(canvas.filter(canvas.extend(start + change[0]), gain))
    return deconvolve(blurred, variance, blur)


def restore_each_way(seed: int) -> Case:
    """A grey scene, in turn through the simulator's air and through phase screens."""
    random = np.random.default_rng([seed, development.SPLITS])
    truth = luma(development.scene(random))[0]
    shoot = Shoot(random, truth[None], FRAMES)
    strength = random.uniform(0.5, 5)
    optics = Optics(strength, log_uniform(random, 1, 4), log_uniform(random, 30, 150))
    tilt, blur = through_screens(random, strength, optics, shoot.size, shoot.noise) if seed % 2 else shoot.air(optics)

    def film(scene: Tensor) -> Tensor:
        return tilt_then_blur(scene[None], tilt, blur)

    frames, (mean, rms) = shoot.record(film(truth), processed=False), transfer_functions(blur)
    untilted = displace(frames, invert(tilt, Nodes(shoot.size, 1)))
    estimated = calibrate([Sample.of(frames, *stack_frames(frames, RegistrationSettings()))])
    known = replace(estimated, optics=optics, mtf=mean)
    results = {
        "stack": restore_image(frames, sharpen=0).image,
        "default": restore_image(frames).image,
        "true mean blur": with_true_mean_blur(frames, known, RegistrationSettings()),
        "and true tilts": with_true_mean_blur(untilted, known, RegistrationSettings(steps=0)),
    }
    results["and true PSFs"] = with_true_psfs(frames, film, replace(known, mtf=rms), truth, results["and true tilts"])
    return Case({name: picture.clamp(0, 1) for name, picture in results.items()}, truth=truth)


def main(scenes: Annotated[int, Option(min=1)] = 40) -> None:
    """Restore simulated stills blind, and then given their mean blur, their tilts and their PSFs."""
    scores = {str(seed): compare({"": restore_each_way(seed)}, border=2 * MARGIN).scores[""] for seed in range(scenes)}
    say_means("stills", Comparison(scores), "default", "aligned_psnr")


if __name__ == "__main__":
    run(main)
