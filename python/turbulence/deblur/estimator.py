"""The networks that read a stack's blur from its features. `training/train_estimator.py` trains them."""

import functools
from importlib.resources import files
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from turbulence.deblur.features import CURVES, FIGURES, RING_FREQUENCIES, regridding, stack_over_noise
from turbulence.deblur.picture_estimator import FREQUENCIES
from turbulence.networks import Standardise, load_weights

WEIGHTS = files(__package__) / "estimator.npz"
MEMBERS, _WIDTH = 8, 48
CUES = 8
_RISE = 0.25  # the steepest


class Estimate(NamedTuple):
    """Each is in the units in which estimates are averaged, with one row for each stack."""

    log_mtf: Tensor  # (N, RINGS): of the whole blur, from the air to the codec
    log_doubt: Tensor  # (N, frequencies): how far that is likely to be off
    log_noise: Tensor  # (N, frequencies): the power of what the blurred scene doesn't explain, over `Stack.noise`
    encoded: Tensor  # (N,): the log odds that light was blurred before a gamma encoded it
    d_over_r0: Tensor  # (N,)
    log_sampling: Tensor  # (N,)

    def mean(self, weights: Tensor) -> "Estimate":
        """Over the first axis, with (M, N) weights that give M means."""
        return Estimate(*(torch.tensordot(weights, part, dims=1) for part in self))

    @property
    def cues(self) -> Tensor:
        """What the deconvolver is told besides the MTF: (N, CUES)."""
        doubt, noise = self.log_doubt[:, 4:16].unflatten(1, (2, 6)), self.log_noise.unflatten(1, (5, 4))
        return torch.cat([self.encoded.sigmoid()[:, None], doubt.mean(2) + 2, noise.mean(2).clamp(-2, 14) / 3 - 1], 1)


class _Block(nn.Module):
    """Each frequency sees two others, and the mean and the trend of all."""

    def __init__(self, reach: int) -> None:
        super().__init__()
        self._reach = reach
        self.near, self.far, self.mix = (nn.Linear(count * _WIDTH, _WIDTH) for count in (3, 2, 1))

    def forward(self, state: Tensor, place: Tensor) -> Tensor:
        active, span = F.silu(state), 2 * self._reach
        padded = F.pad(active, (0, 0, self._reach, self._reach))
        near = self.near(torch.cat([padded[:, :-span], active, padded[:, span:]], 2))
        far = self.far(torch.cat([active, active * place], 2).mean(1, keepdim=True))
        return state + self.mix(F.silu(near + far))


class Member(nn.Module):
    """One rule serves every frequency, so what it learns of one sampling holds for the others."""

    def __init__(self) -> None:
        super().__init__()
        self.curves, self.figures = nn.Linear(CURVES + 1, _WIDTH), nn.Linear(FIGURES, _WIDTH)
        self.places = nn.Parameter(torch.zeros(len(FREQUENCIES), _WIDTH))
        self.blocks = nn.ModuleList(map(_Block, (1, 2, 4)))
        self.by_frequency, self.overall = nn.Linear(_WIDTH, 3), nn.Linear(_WIDTH, 3)

    def forward(self, curves: Tensor, figures: Tensor, over_noise: Tensor) -> Estimate:
        """From standardised features, and their `stack_over_noise`."""
        place = torch.linspace(-1.7, 1.7, len(FREQUENCIES), device=curves.device)[:, None]
        state = self.curves(torch.cat([curves.mT, place.expand(len(curves), -1, -1)], 2))
        state = state + self.figures(figures)[:, None] + self.places
        for block in self.blocks:
            state = block(state, place)
        state = F.silu(state)
        fall, doubt, unexplained = self.by_frequency(state).unbind(2)
        # How steeply the MTF falls, with both axes logarithmic. A camera's sharpening can make it rise.
        fall = (F.softplus(fall + place.T) - _RISE) @ regridding(FREQUENCIES, RING_FREQUENCIES, state.device)
        steps = torch.log1p(1 / torch.arange(len(RING_FREQUENCIES), device=state.device).clamp(min=1))
        log_mtf, log_noise = -F.pad((fall * steps).cumsum(1), (1, 0)), over_noise - F.softplus(unexplained - place.T)
        encoded, strength, sampling = self.overall(state.mean(1)).unbind(1)
        return Estimate(log_mtf, doubt - 2, log_noise, encoded, 2 * strength + 3, sampling + 0.5)


class Estimator(nn.Module):
    """Where the features tell little, its members were taught to claim less blur, and they disagree."""

    def __init__(self) -> None:
        super().__init__()
        self.curves, self.figures = Standardise(CURVES), Standardise(FIGURES)
        self.members = nn.ModuleList(Member() for _ in range(MEMBERS))

    def each(self, curves: Tensor, figures: Tensor) -> Estimate:
        """Every member's estimate, along a new first axis."""
        inputs = self.curves(curves), self.figures(figures), stack_over_noise(curves, figures)
        return Estimate(*map(torch.stack, zip(*(member(*inputs) for member in self.members), strict=True)))

    def forward(self, curves: Tensor, figures: Tensor) -> Estimate:
        return Estimate(*(part.mean(0) for part in self.each(curves, figures)))


@functools.cache
def trained_estimator(device: torch.device) -> Estimator:
    return load_weights(Estimator, WEIGHTS, device)
