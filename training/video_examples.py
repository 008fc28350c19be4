"""Simulated films: for a few frames of each, all that the fusion network gets, and the truth."""

import numpy as np
import torch
from torch import Tensor

from training.examples import blur_of, mtf_of, spectra_of
from training.films import Film, Painter
from training.loop import Example, stored
from training.scenes import draw_scene, log_uniform
from training.sequences import MARGIN, SimulatedFootage, draw_footage
from turbkern import warp
from turbulence.deblur.features import blur_features
from turbulence.fusion.background import Background
from turbulence.fusion.neighbours import LAGS, align_neighbours
from turbulence.fusion.steadying import analyse_motion, noise_by_channel
from turbulence.motion.registration import RegistrationSettings, flow_step
from turbulence.optics.resampling import displace
from turbulence.signal.colour import to_opponent
from turbulence.signal.filters import Nodes, luma, slopes, smooth

COUNT = 2850
NEIGHBOURS = 2 * len(LAGS) + 2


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


def background_blur(background: Background, footage: SimulatedFootage) -> Example:
    """The features of the blur, and the true blur where the middle frame shows the background."""
    stack, deviations, share = background.as_stack()
    mosaic, middle = background.mosaic, slice(len(footage.frames) // 2, len(footage.frames) // 2 + 1)
    flow = background.nodes.spread((mosaic.camera_flow(background.nodes) + background.tilt)[middle])
    flow = smooth(flow + warp(footage.tilt[middle], flow), 2)
    view, weight = mosaic.cut(background.picture, mosaic.size)[middle], background.weights[middle]
    pair = torch.cat([lay_on(footage.truth[middle], flow, view, weight), view])
    pair = to_opponent(pair)[:, 0]
    pair = (pair - smooth(pair, 12)) * smooth(smooth(weight[0], 2) ** 4, 3)
    return blur_of(pair[0], pair[1], deviations, footage.optics) | {"features": blur_features(stack, deviations, share)}


def draw_film(
    random: np.random.Generator, size: int, count: int, paint: Painter, kind: str | None = None
) -> SimulatedFootage:
    scene = Film(random, size + 2 * MARGIN, count, paint).frames()
    scene = scene if random.random() < 0.4 else luma(scene)
    return draw_footage(random, scene, count, kind or ("camera" if random.random() < 0.1 else None))


def draw_video_example(seed: int) -> Example:
    random = np.random.default_rng([seed, 1])
    count = int(random.integers(18, 35) if random.random() < 0.85 else log_uniform(random, 2, 18))
    footage = draw_film(random, int(random.choice([96, 128, 176], p=[0.4, 0.5, 0.1])), count, draw_scene)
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
    return background_blur(motion.background, footage) | {
        "frames_mtf": mtf_of(spectra_of(tilted.mean(1), frames[::3].mean(1))),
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
        "by_channel": noise_by_channel(motion.background),
    }


def load_video_examples() -> list[Example]:
    return stored("films", draw_video_example, COUNT)
