"""Stacks of simulated footage with their truths."""

import numpy as np
import torch
from torch import Tensor

from training.loop import Example, stored
from training.scenes import draw_scene, log_uniform
from training.sequences import MARGIN, SimulatedFootage, draw_footage
from turbulence.deblur.calibration import nearest_textbook
from turbulence.deblur.features import blur_features
from turbulence.fusion.stacking import stack_frames
from turbulence.motion.registration import RegistrationSettings
from turbulence.optics.parameters import Optics
from turbulence.optics.resampling import displace
from turbulence.signal.colour import to_opponent
from turbulence.signal.filters import smooth
from turbulence.signal.spectra import power_curve, ring_means, windowed_spectrum

COUNT = 8800


def spectra_of(truths: Tensor, images: Tensor) -> Tensor:
    """Of (N, H, W) brightnesses, the radial spectra that give the error of any linear filter."""
    a, b = windowed_spectrum(truths), windowed_spectrum(images)
    return ring_means(torch.stack([a * a.conj(), a * b.conj(), b * b.conj()]).real.mean(1), truths.shape[-2:])


def mtf_of(spectra: Tensor) -> Tensor:
    return (spectra[1] / (spectra[0] + 1e-12)).clamp(0, 1)


def blur_of(truth: Tensor, image: Tensor, deviations: Tensor, optics: Optics | None) -> Example:
    spectra = spectra_of(truth[None], image[None])
    optics = optics or nearest_textbook(mtf_of(spectra)).optics
    return {
        "spectra": spectra,
        "noise": power_curve(deviations[:, :1])[0] / max(len(deviations) - 1, 1),
        "optics": torch.tensor([optics.d_over_r0, optics.sampling], dtype=torch.float32),
    }


def measure(footage: SimulatedFootage) -> Example:
    """The stack, its blur, and the truth in its geometry."""
    stack, deviations = stack_frames(footage.frames, RegistrationSettings())
    flow = stack.nodes.spread(stack.flow)
    unseen_tilt = smooth((flow + displace(footage.tilt, flow)).mean(0, keepdim=True), 3)
    truth, image = to_opponent(displace(footage.truth, unseen_tilt)[0]), to_opponent(stack.image)
    return blur_of(truth[0], image[0], deviations, footage.optics) | {
        "features": blur_features(stack, deviations),
        "pictures": torch.stack([image, stack.noise, truth]),
        "contrast": stack.contrast,
    }


def draw_example(seed: int) -> Example:
    random = np.random.default_rng(seed)
    size = int(random.choice([48, 96, 128, 160, 224], p=[0.04, 0.3, 0.42, 0.18, 0.06]))
    count = int(log_uniform(random, 9, 26) if random.random() < 0.88 else log_uniform(random, 2, 64))
    scene = torch.from_numpy(draw_scene(random, size + 2 * MARGIN)).permute(2, 0, 1).contiguous()
    scene = scene if random.random() < 0.35 else scene.mean(0, keepdim=True)
    return measure(draw_footage(random, scene[None], count, "camera" if random.random() < 0.15 else None))


def load_examples() -> list[Example]:
    return stored("stills", draw_example, COUNT)
