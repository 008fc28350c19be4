"""Whether there is any turbulence in a scene in which things really move.

Registration takes parallax, limbs and leaves for tilt, so this goes by what the judge would take out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from turbulence.convrt.steadying import Motion, hearings
from turbulence.convrt.unrest import say
from turbulence.fitting.filters import smooth


@dataclass(frozen=True)
class TremorSettings:
    calm: float = 0.13
    """Pixels of tremor up to which frames are passed on. Noise and compression cause nearly this much."""
    turbulent: float = 0.16
    """Pixels from which they are restored in full."""
    allowance: float = 0.4
    """The share by which both rise where real motion bends the scene by a pixel or more, and is harder to follow."""
    extent: float = 0.1
    """The share of the edges that must tremble. Less finds a smaller patch of shimmer, and takes leaves for one."""
    reach: int = 5
    """Nodes over which tilt is averaged. It must be everywhere within them, which the outline of a walker is not."""
    side: int = 96
    """Pixels. In a smaller picture tremor counts for more, since much of the tilt passes for the camera's motion."""
    frames: int = 3
    """Of each piece, that are judged."""


@dataclass(frozen=True)
class Tremor:
    """At places all over one piece."""

    pixels: Tensor
    detail: Tensor

    @classmethod
    def of(cls, frames: Tensor, motion: Motion, settings: TremorSettings) -> Self:
        chosen = sorted({len(frames) * (index + 1) // (settings.frames + 1) for index in range(settings.frames)})
        choices = torch.cat([verdict.local for _, verdict in hearings(frames, motion, chosen)])
        guesses, detail = motion.guesses.local[chosen], motion.detail[chosen, 0]
        tilt, weight = (choices[:, :, None] * guesses).sum(1), say(detail)

        def around(values: Tensor) -> Tensor:
            return smooth(values.mean(0), settings.reach, stride=2).flatten()

        def typical(flow: Tensor) -> Tensor:
            """A geometric mean, which a few large values hardly sway."""
            return (around(weight * (flow.norm(dim=1) + 0.01).log()) / around(weight)).exp()

        real = typical(guesses[:, 0] - tilt).clamp(max=1)
        pixels = typical(tilt * ~motion.unrest.moving[chosen]) / (1 + settings.allowance * real)
        return cls(pixels * max(settings.side / max(frames.shape[-2:]), 1), around(detail))


def trembling_share(tremors: Sequence[Tremor], settings: TremorSettings) -> float:
    """From pieces of one shot: 0 for calm air, where a restoration could only do harm, rising to 1."""
    pixels, order = torch.cat([tremor.pixels for tremor in tremors]).sort(descending=True)
    detail = torch.cat([tremor.detail for tremor in tremors])[order]
    covered = say(detail).cumsum(0)
    tremor = pixels[(covered < settings.extent * covered[-1]).sum()]
    return ((tremor - settings.calm) / (settings.turbulent - settings.calm)).clamp(0, 1).item()
