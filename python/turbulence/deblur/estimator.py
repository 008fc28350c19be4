"""The networks that read a stack's blur from its features. `training/train_estimator.py` trains them."""

import functools
from importlib.resources import files

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from turbulence.deblur.features import CURVES, FIGURES, FREQUENCIES, RING_FREQUENCIES, regridding, unpack
from turbulence.networks import Standardise, load_weights

WEIGHTS = files(__package__) / "estimator.npz"
_MEMBERS, _WIDTH = 10, 40

Estimate = tuple[Tensor, Tensor, Tensor]  # the MTF (..., RINGS), D/r0 and sampling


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
        self.fall, self.optics = nn.Linear(_WIDTH, 1), nn.Linear(_WIDTH, 2)

    def forward(self, curves: Tensor, figures: Tensor) -> Estimate:
        """From standardised features."""
        place = torch.linspace(-1.7, 1.7, len(FREQUENCIES), device=curves.device)[:, None]
        state = self.curves(torch.cat([curves.mT, place.expand(len(curves), -1, -1)], 2))
        state = state + self.figures(figures)[:, None] + self.places
        for block in self.blocks:
            state = block(state, place)
        state = F.silu(state)
        # How steeply the MTF falls, with both axes logarithmic.
        fall = F.softplus(self.fall(state) + place)[..., 0] @ regridding(FREQUENCIES, RING_FREQUENCIES, state.device)
        steps = torch.log1p(1 / torch.arange(len(RING_FREQUENCIES), device=state.device).clamp(min=1))
        strength, sampling = self.optics(state.mean(1)).unbind(1)
        return torch.exp(-F.pad((fall * steps).cumsum(1), (1, 0))), strength + 2, 2 * sampling.exp()


class Estimator(nn.Module):
    """Where the features tell little, its members were taught to claim less blur, and they disagree."""

    def __init__(self, members: int = _MEMBERS) -> None:
        super().__init__()
        self.curves, self.figures = Standardise(CURVES), Standardise(FIGURES)
        self.members = nn.ModuleList(Member() for _ in range(members))

    def forward(self, features: Tensor) -> Estimate:
        """The members' mean, for (N, features). That of the MTF is in decibels."""
        curves, figures = unpack(features)
        standard = self.curves(curves), self.figures(figures)
        each = zip(*(member(*standard) for member in self.members), strict=True)
        mtf, strength, sampling = map(torch.stack, each)
        return (mtf + 1e-6).log().mean(0).exp(), strength.mean(0), sampling.mean(0)


@functools.cache
def trained_estimator(device: torch.device) -> Estimator:
    return load_weights(Estimator, WEIGHTS, device)
