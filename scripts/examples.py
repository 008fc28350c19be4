"""Stacks of simulated footage with their truths. They are drawn once and kept under build/."""

from pathlib import Path

import numpy as np
import torch
from rich.progress import track
from scenes import draw_scene, log_uniform
from sequences import MARGIN, Footage, draw_footage
from torch import Tensor

from turbulence.fitting.colour import to_opponent
from turbulence.fitting.filters import smooth
from turbulence.fitting.registration import RegistrationSettings
from turbulence.fitting.spectra import power_curve, ring_means, windowed_spectrum
from turbulence.fitting.stacking import stack_frames
from turbulence.optics.resampling import displace
from turbulence.survey.calibration import nearest_textbook
from turbulence.survey.evidence import gather_evidence

FOLDER = Path(__file__).parents[1] / "build" / "examples"
SHARDS, SHARD_SIZE = 28, 250
FIRST_BY_CAMERA = 5000


def measure(footage: Footage) -> dict[str, Tensor]:
    """The stack, the truth in its geometry, and the radial spectra that give the error of any linear filter."""
    stack, deviations = stack_frames(footage.frames, RegistrationSettings())
    flow = stack.nodes.spread(stack.flow)
    unseen_tilt = smooth((flow + displace(footage.tilt, flow)).mean(0, keepdim=True), 3)
    truth, image = to_opponent(displace(footage.truth[None], unseen_tilt)[0]), to_opponent(stack.image)
    a, b = windowed_spectrum(truth[0]), windowed_spectrum(image[0])
    spectra = ring_means(torch.stack([a * a.conj(), a * b.conj(), b * b.conj()]).real, flow.shape[-2:])
    mtf = (spectra[1] / (spectra[0] + 1e-12)).clamp(0, 1)
    optics = footage.optics or nearest_textbook(mtf).optics
    return {
        "evidence": gather_evidence(stack, deviations),
        "spectra": spectra,
        "noise": power_curve(deviations[:, :1])[0] / (len(deviations) - 1),
        "optics": torch.tensor([optics.d_over_r0, optics.sampling], dtype=torch.float32),
        "pictures": torch.stack([image, stack.noise, truth]),
        "contrast": stack.contrast,
    }


def draw_example(seed: int) -> dict[str, Tensor]:
    random = np.random.default_rng(seed)
    size = int(random.choice([48, 96, 128, 160, 224], p=[0.04, 0.3, 0.42, 0.18, 0.06]))
    count = int(log_uniform(random, 8, 22) if random.random() < 0.85 else log_uniform(random, 2, 64))
    scene = torch.from_numpy(draw_scene(random, size + 2 * MARGIN)).permute(2, 0, 1).contiguous()
    scene = scene if random.random() < 0.35 else scene.mean(0, keepdim=True)
    return measure(draw_footage(random, scene, count, "camera" if seed >= FIRST_BY_CAMERA else None))


def load_examples() -> list[dict[str, Tensor]]:
    FOLDER.mkdir(parents=True, exist_ok=True)
    examples = []
    for shard in track(range(SHARDS), "Footage"):
        path = FOLDER / f"{shard}.pt"
        if not path.exists():
            torch.save([draw_example(shard * SHARD_SIZE + index) for index in range(SHARD_SIZE)], path)
        examples += torch.load(path)
    return examples
