"""Simulated films: for a few frames of each, all that the judge gets, and the truth."""

import numpy as np
import torch
from examples import blur_of, mtf_of, spectra_of
from films import Film, Painter
from scenes import draw_scene, log_uniform
from sequences import MARGIN, Footage, draw_footage
from torch import Tensor
from training import Example, stored

from turbkern import warp
from turbulence.convrt.background import Background
from turbulence.convrt.steadying import noise_by_channel, study_motion
from turbulence.convrt.witnesses import LAGS, call_witnesses
from turbulence.fitting.colour import to_opponent
from turbulence.fitting.filters import Nodes, luma, slopes, smooth
from turbulence.fitting.registration import RegistrationSettings, flow_step
from turbulence.optics.resampling import displace
from turbulence.survey.evidence import gather_evidence

COUNT = 2850
WITNESSES = 2 * len(LAGS) + 2


def lay_on(truth: Tensor, flow: Tensor, pictures: Tensor, weight: Tensor | float = 1.0) -> Tensor:
    """(N, C, H, W) truths, moved by `flow` and then by the smooth warp that best lays them on blurred pictures."""
    nodes, moving, fixed = Nodes(flow.shape[-2:], 8), smooth(luma(truth), 2), smooth(luma(pictures), 1)
    more = flow.new_zeros(len(flow), 2, *nodes.shape)
    for _ in range(3):
        moved = warp(moving, flow + nodes.spread(more), mode="catmull_rom")
        slope = slopes(moved + fixed) / 2
        pull = nodes.collect(slope * weight * (fixed - moved))
        more = more + flow_step(more, slope, pull, weight, nodes, 30 * slope.square().mean() + 1e-10)
    return displace(truth, flow + nodes.spread(more))


def background_blur(background: Background, footage: Footage) -> Example:
    """The evidence of the blur, and the true blur where the middle frame shows the background."""
    stack, deviations, share = background.as_stack()
    views, middle = background.views, slice(len(footage.frames) // 2, len(footage.frames) // 2 + 1)
    flow = background.nodes.spread((views.camera_flow(background.nodes) + background.tilt)[middle])
    flow = smooth(flow + warp(footage.tilt[middle], flow), 2)
    view, weight = views.cut(background.picture, views.size)[middle], background.weights[middle]
    pair = torch.cat([lay_on(footage.truth[middle], flow, view, weight), view])
    pair = to_opponent(pair)[:, 0]
    pair = (pair - smooth(pair, 12)) * smooth(smooth(weight[0], 2) ** 4, 3)
    return blur_of(pair[0], pair[1], deviations, footage.optics) | {
        "evidence": gather_evidence(stack, deviations, share)
    }


def draw_film(random: np.random.Generator, size: int, count: int, paint: Painter, kind: str | None = None) -> Footage:
    scene = Film(random, size + 2 * MARGIN, count, paint).frames()
    scene = scene if random.random() < 0.4 else luma(scene)
    return draw_footage(random, scene, count, kind or ("camera" if random.random() < 0.1 else None))


def draw_video_example(seed: int) -> Example:
    random = np.random.default_rng([seed, 1])
    count = int(random.integers(18, 35) if random.random() < 0.85 else log_uniform(random, 2, 18))
    footage = draw_film(random, int(random.choice([96, 128, 176], p=[0.4, 0.5, 0.1])), count, draw_scene)
    frames = footage.frames.contiguous()
    motion = study_motion(frames, RegistrationSettings())
    guesses = motion.guesses
    chosen = [int(first) + step for first in random.integers(count - 1, size=2) for step in (0, 1)]
    seen = list(call_witnesses(frames, motion.tracks, motion.background, guesses, motion.unit, chosen))

    def filled(name: str, length: int, last: float = 1) -> Tensor:
        parts = [getattr(one, name) for one in seen]
        return torch.stack([torch.cat([part, last * part[[-1] * (length - len(part))]]) for part in parts]).half()

    unseen = smooth(footage.tilt.mean(0, keepdim=True), 3)
    tilted = displace(footage.truth[::3], smooth(footage.tilt[::3], 2))
    return background_blur(motion.background, footage) | {
        "frames_mtf": mtf_of(spectra_of(tilted.mean(1), frames[::3].mean(1))),
        "clip_clues": guesses.clip_clues,
        "place_clues": guesses.place_clues[chosen].half(),
        "clues": filled("clues", WITNESSES),
        "present": filled("present", WITNESSES, last=0),
        "camera": guesses.camera[chosen],
        "local": guesses.local[chosen].half(),
        "to_view": guesses.to_view[chosen],
        "witnesses": filled("pictures", WITNESSES - 1),
        "background": torch.stack([one.background for one in seen]).half(),
        "truth": displace(footage.truth[chosen], unseen.expand(len(chosen), -1, -1, -1)).half(),
        "unit": motion.unit,
        "by_channel": noise_by_channel(motion.background),
    }


def load_video_examples() -> list[Example]:
    return stored("films", draw_video_example, COUNT)
