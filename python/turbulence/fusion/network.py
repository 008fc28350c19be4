"""The fusion network: video's weights for tilt candidates and neighbours. `training/train_fusion.py` trains it.

It never sees or draws a picture, only how far things disagree, so it can't invent detail.
"""

import functools
from dataclasses import dataclass
from importlib.resources import files

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from turbulence.fusion.neighbours import NEIGHBOUR_FEATURES
from turbulence.fusion.tilt_candidates import CAMERA_CANDIDATES, CLIP_FEATURES, LOCAL_CANDIDATES, PLACE_FEATURES
from turbulence.networks import Standardise, load_weights, perceptron

WEIGHTS = files(__package__) / "network.npz"
_WIDTH, _NEIGHBOUR_WIDTH = 32, 16


@dataclass(frozen=True)
class FusionWeights:
    shift: Tensor  # (N, CAMERA_CANDIDATES): weights for the camera candidates' shifts
    strain: Tensor  # and for the rest of them
    local: Tensor  # (N, LOCAL_CANDIDATES, h, w)
    neighbours: Tensor  # (N, V, h, w)
    log_noise: Tensor  # (N, 1, h, w): the variance that is left, over the frames' mean squared slope


def _conv(inputs: int, outputs: int, dilation: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation, padding_mode="replicate")


def _decide(merits: Tensor, resolve: float) -> Tensor:
    """Half a jitter looks no better than all. So lean further to the best camera candidate, and further still to the
    first half of them, in which the camera moves smoothly, or to the second."""
    sides = merits.unflatten(-1, (2, -1))
    return resolve * (sides + sides.logsumexp(-1, keepdim=True)).flatten(-2)


class FusionNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.clip, self.place, self.neighbour = map(Standardise, (CLIP_FEATURES, PLACE_FEATURES, NEIGHBOUR_FEATURES))
        self.camera = perceptron(CLIP_FEATURES, _WIDTH, 2 * CAMERA_CANDIDATES)
        self.setting = perceptron(CLIP_FEATURES, _WIDTH, _WIDTH)
        self.encode = nn.Conv2d(NEIGHBOUR_FEATURES, _NEIGHBOUR_WIDTH, 3, padding=1)
        self.enter = nn.Conv2d(PLACE_FEATURES + 2 * NEIGHBOUR_FEATURES + 2 * _NEIGHBOUR_WIDTH, _WIDTH, 1)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.SiLU(), _conv(_WIDTH, _WIDTH, dilation), nn.SiLU(), nn.Conv2d(_WIDTH, _WIDTH, 1))
            for dilation in (1, 2, 4, 1)
        )
        self.leave = nn.Conv2d(_WIDTH, LOCAL_CANDIDATES + 1 + _NEIGHBOUR_WIDTH + 1, 1)
        self.weigh = nn.Sequential(
            nn.SiLU(), nn.Conv2d(_NEIGHBOUR_WIDTH, _NEIGHBOUR_WIDTH, 1), nn.SiLU(), nn.Conv2d(_NEIGHBOUR_WIDTH, 1, 1)
        )

    def forward(
        self, clip: Tensor, place: Tensor, neighbour: Tensor, present: Tensor, resolve: float = 0
    ) -> FusionWeights:
        """Features as (N, CLIP_FEATURES), (N, PLACE_FEATURES, h, w) and (N, V, NEIGHBOUR_FEATURES, h, w).

        With a `resolve`, it hedges less between the camera candidates than it was trained to.
        """
        batch, clip = neighbour.shape[:2], self.clip(clip)
        neighbour = self.neighbour(neighbour.flatten(0, 1))
        encoded, neighbour = self.encode(neighbour).unflatten(0, batch), neighbour.unflatten(0, batch)
        others = F.relu(encoded[:, 2:]) * present[:, 2:]
        summary = [neighbour[:, 0], neighbour[:, 1], F.relu(encoded[:, 0]), others.sum(1) / (present[:, 2:].sum(1) + 1)]
        state = self.enter(torch.cat([self.place(place), *summary], 1)) + self.setting(clip)[..., None, None]
        for block in self.blocks:
            state = state + block(state)
        local, log_noise, context, for_background = (
            self.leave(F.silu(state)).float().split([LOCAL_CANDIDATES, 1, _NEIGHBOUR_WIDTH, 1], 1)
        )
        merit = self.weigh((encoded + context[:, None]).flatten(0, 1)).float().view(*batch, *state.shape[-2:])
        merit = merit + torch.log(present[:, :, 0] + 1e-6) * 3 + F.pad(for_background, (0, 0, 0, 0, 0, batch[1] - 1))
        camera = self.camera(clip).float().unflatten(1, (2, -1))
        shift, strain = (_decide(camera, resolve) if resolve else camera).softmax(2).unbind(1)
        return FusionWeights(shift, strain, local.softmax(1), merit.softmax(1), log_noise - 4)


@functools.cache
def trained_network(device: torch.device) -> FusionNetwork:
    return load_weights(FusionNetwork, WEIGHTS, device)
