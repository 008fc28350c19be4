"""Simulated films: for a few frames of each, all that the fusion network gets, and the truth."""

import torch
from numpy.random import Generator
from torch import Tensor

from training.examples import at_working_scale, mtf_of, spectra_of
from training.footage import draw_film
from training.runs import Example, Run
from training.scenes import log_uniform
from training.subjects import draw_subject
from turbulence.fusion.neighbours import LAGS, align_neighbours
from turbulence.fusion.steadying import analyse_motion
from turbulence.motion.registration import RegistrationSettings
from turbulence.optics.resampling import displace
from turbulence.signal.filters import smooth

COUNT = 2850
NEIGHBOURS = 2 * len(LAGS) + 2


def _draw(random: Generator) -> Example:
    count = int(random.integers(18, 35) if random.random() < 0.85 else log_uniform(random, 2, 18))
    footage = draw_film(random, int(random.choice([96, 128, 176], p=[0.4, 0.5, 0.1])), count, draw_subject)
    footage, _ = at_working_scale(random, footage)
    frames = footage.frames.contiguous()
    motion = analyse_motion(frames, RegistrationSettings())
    candidates = motion.candidates
    chosen = [int(first) + step for first in random.integers(count - 1, size=2) for step in (0, 1)]
    seen = list(align_neighbours(frames, motion.tracks, motion.background, candidates, motion.unit, chosen))

    def filled(name: str, length: int, last: float = 1) -> Tensor:
        parts = [getattr(one, name) for one in seen]
        return torch.stack([torch.cat([part, last * part[[-1] * (length - len(part))]]) for part in parts]).half()

    unseen = smooth(footage.tilt.mean(0, keepdim=True), 3)
    tilted = displace(footage.truth[::3], smooth(footage.tilt[::3], 2))
    return {
        "frames_mtf": mtf_of(spectra_of(tilted.mean(1), frames[::3].mean(1))).clamp(max=1),
        "clip_features": candidates.clip_features,
        "place_features": candidates.place_features[chosen].half(),
        "features": filled("features", NEIGHBOURS),
        "present": filled("present", NEIGHBOURS, last=0),
        "camera": candidates.camera[chosen],
        "local": candidates.local[chosen].half(),
        "to_view": candidates.to_view[chosen],
        "neighbours": filled("pictures", NEIGHBOURS - 1),
        "background": torch.stack([one.background for one in seen]).half(),
        "truth": displace(footage.truth[chosen], unseen.expand(len(chosen), -1, -1, -1)).half(),
        "unit": motion.unit,
    }


def load_fusion_examples(run: Run) -> list[Example]:
    return run.examples("fusion films", _draw, COUNT)
