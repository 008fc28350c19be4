"""Turbulence detection for video: whether there is any in a scene in which things really move.

Registration takes parallax, limbs and leaves for tilt, so this goes by what the fusion network would take out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from turbulence.fusion.background import Background
from turbulence.fusion.steadying import SceneMotion, weigh_neighbours
from turbulence.motion.turbulence_mask import detail_weight
from turbulence.signal.colour import to_opponent
from turbulence.signal.filters import smooth
from turbulence.signal.spectra import RING_WIDTH


@dataclass(frozen=True)
class DetectionSettings:
    calm: float = 0.13
    """Pixels of tilt up to which frames are passed on. Noise and compression cause nearly this much."""
    turbulent: float = 0.16
    """Pixels from which they are restored in full."""
    frequency: float = 0.125
    sharp: float = 0.9
    """An MTF below this, at that many cycles per pixel, speaks for air too. Weak air blurs more than it bends."""
    per_blur: float = 0.3
    """The pixels of tilt that losing all of that MTF is worth."""
    flicker: tuple[float, float] = (0.012, 0.02)
    """How much the local contrast must change, for that to count at all and in full. A soft lens's blur is steady."""
    allowance: float = 0.4
    """The share by which both rise where real motion bends the scene by a pixel or more, and is harder to follow."""
    extent: float = 0.1
    """The share of the edges that must shimmer. Less finds a smaller patch of shimmer, and takes leaves for one."""
    reach: int = 5
    """Nodes over which tilt is averaged. It must be everywhere within them, which the outline of a walker is not."""
    side: int = 96
    """Pixels. In a smaller picture tilt counts for more, since much of it passes for the camera's motion."""
    frames: int = 3
    """Of each piece, that are tested."""
    miss: float = 4.0
    """Pixels by which the flow back may miss the flow out."""
    lost: float = 0.4
    """The share of the edges that miss by more, from which a piece can't be followed."""


def _flicker(background: Background) -> float:
    """The typical rms change of the fine detail's local contrast, from frame to frame, as a share of it."""
    stack, deviations, _ = background.as_stack()
    scene, changes = (smooth(one, 1) - smooth(one, 2) for one in (to_opponent(stack.image)[0], deviations[:, 0]))
    energy = smooth(scene.square(), 6, stride=4)
    gains, weight = smooth(changes * scene, 6, stride=4) / (energy + 1e-12), detail_weight(energy)
    return ((gains.square().mean(0) + 1e-8).log() * weight).sum().div(2 * weight.sum()).exp().item()


def _is_lost(motion: SceneMotion, settings: DetectionSettings) -> bool:
    _, span, _, round_trip = next(motion.tracks.chains(1))
    weight = detail_weight(
        (motion.detail - 4 * motion.detail.median()).clamp(min=0)
    )  # a noisy sky can never be followed
    return bool((weight[span] * (round_trip > settings.miss**2)).sum() > settings.lost * weight[span].sum())


@dataclass(frozen=True)
class Detection:
    """What one piece shows. The tensors have a value for places all over it."""

    pixels: Tensor
    detail: Tensor
    flicker: float
    lost: bool
    """The view changes too fast to follow, so the frames' mismatch says nothing of the air."""

    @classmethod
    def of(cls, frames: Tensor, motion: SceneMotion, settings: DetectionSettings) -> Self:
        chosen = sorted({len(frames) * (index + 1) // (settings.frames + 1) for index in range(settings.frames)})
        choices = torch.cat([weights.local for _, weights in weigh_neighbours(frames, motion, chosen)])
        candidates, detail = motion.candidates.local[chosen], motion.detail[chosen, 0]
        tilt, weight = (choices[:, :, None] * candidates).sum(1), detail_weight(detail)

        def around(values: Tensor) -> Tensor:
            return smooth(values.mean(0), settings.reach, stride=2).flatten()

        def typical(flow: Tensor) -> Tensor:
            """A geometric mean, which a few large values hardly sway."""
            return (around(weight * (flow.norm(dim=1) + 0.01).log()) / around(weight)).exp()

        real = typical(candidates[:, 0] - tilt).clamp(max=1)
        pixels = typical(tilt * ~motion.mask.moving[chosen]) / (1 + settings.allowance * real)
        pixels = pixels * max(settings.side / max(frames.shape[-2:]), 1)
        return cls(pixels, around(detail), _flicker(motion.background), _is_lost(motion, settings))


def detected_share(detections: Sequence[Detection], mtf: Tensor, settings: DetectionSettings) -> float:
    """From pieces of one shot, and its blur: 0 for calm air, where a restoration could only do harm, rising to 1."""
    pixels, order = torch.cat([detection.pixels for detection in detections]).sort(descending=True)
    detail = torch.cat([detection.detail for detection in detections])[order]
    covered = detail_weight(detail).cumsum(0)
    detection = pixels[(covered < settings.extent * covered[-1]).sum()].item()
    blur = max(settings.sharp - mtf[round(settings.frequency / RING_WIDTH)].item(), 0)
    changing = np.interp(np.median([one.flicker for one in detections]), settings.flicker, (0, 1))
    return float(
        np.interp(detection + settings.per_blur * blur * changing, (settings.calm, settings.turbulent), (0, 1))
    )
