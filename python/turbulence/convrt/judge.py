"""A small network that weighs the guesses at a frame's tilt, and its witnesses. `scripts/train_judge.py` trains it.

It never sees or draws a picture, only how far things disagree, so it can't invent detail.
"""

import functools
from dataclasses import dataclass
from importlib.resources import files

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from turbulence.convrt.guesses import CAMERA_GUESSES, CLIP_CLUES, LOCAL_GUESSES, PLACE_CLUES
from turbulence.convrt.witnesses import WITNESS_CLUES
from turbulence.networks import Standardise, load_weights, perceptron

WEIGHTS = files(__package__) / "judge.npz"
_WIDTH, _WITNESS_WIDTH = 32, 16


@dataclass(frozen=True)
class Verdict:
    shift: Tensor  # (N, CAMERA_GUESSES): weights for the camera guesses' shifts
    strain: Tensor  # and for the rest of them
    local: Tensor  # (N, LOCAL_GUESSES, h, w)
    witnesses: Tensor  # (N, V, h, w)
    log_noise: Tensor  # (N, 1, h, w): the variance that is left, over the frames' mean squared slope


def _conv(inputs: int, outputs: int, dilation: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation, padding_mode="replicate")


def _decide(merits: Tensor, resolve: float) -> Tensor:
    """Half a jitter looks no better than all. So lean further to the best camera guess, and further still to the
    first half of them, in which the camera moves smoothly, or to the second."""
    sides = merits.unflatten(-1, (2, -1))
    return resolve * (sides + sides.logsumexp(-1, keepdim=True)).flatten(-2)


class Judge(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.clip, self.place, self.witness = map(Standardise, (CLIP_CLUES, PLACE_CLUES, WITNESS_CLUES))
        self.camera = perceptron(CLIP_CLUES, _WIDTH, 2 * CAMERA_GUESSES)
        self.setting = perceptron(CLIP_CLUES, _WIDTH, _WIDTH)
        self.hear = nn.Conv2d(WITNESS_CLUES, _WITNESS_WIDTH, 3, padding=1)
        self.enter = nn.Conv2d(PLACE_CLUES + 2 * WITNESS_CLUES + 2 * _WITNESS_WIDTH, _WIDTH, 1)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.SiLU(), _conv(_WIDTH, _WIDTH, dilation), nn.SiLU(), nn.Conv2d(_WIDTH, _WIDTH, 1))
            for dilation in (1, 2, 4, 1)
        )
        self.leave = nn.Conv2d(_WIDTH, LOCAL_GUESSES + 1 + _WITNESS_WIDTH + 1, 1)
        self.weigh = nn.Sequential(
            nn.SiLU(), nn.Conv2d(_WITNESS_WIDTH, _WITNESS_WIDTH, 1), nn.SiLU(), nn.Conv2d(_WITNESS_WIDTH, 1, 1)
        )

    def forward(self, clip: Tensor, place: Tensor, witness: Tensor, present: Tensor, resolve: float = 0) -> Verdict:
        """Clues as (N, CLIP_CLUES), (N, PLACE_CLUES, h, w) and (N, V, WITNESS_CLUES, h, w).

        With a `resolve`, it hedges less between the camera guesses than it was trained to.
        """
        batch, clip = witness.shape[:2], self.clip(clip)
        witness = self.witness(witness.flatten(0, 1))
        heard, witness = self.hear(witness).unflatten(0, batch), witness.unflatten(0, batch)
        others = F.relu(heard[:, 2:]) * present[:, 2:]
        summary = [witness[:, 0], witness[:, 1], F.relu(heard[:, 0]), others.sum(1) / (present[:, 2:].sum(1) + 1)]
        state = self.enter(torch.cat([self.place(place), *summary], 1)) + self.setting(clip)[..., None, None]
        for block in self.blocks:
            state = state + block(state)
        local, log_noise, context, for_background = (
            self.leave(F.silu(state)).float().split([LOCAL_GUESSES, 1, _WITNESS_WIDTH, 1], 1)
        )
        merit = self.weigh((heard + context[:, None]).flatten(0, 1)).float().view(*batch, *state.shape[-2:])
        merit = merit + torch.log(present[:, :, 0] + 1e-6) * 3 + F.pad(for_background, (0, 0, 0, 0, 0, batch[1] - 1))
        camera = self.camera(clip).float().unflatten(1, (2, -1))
        shift, strain = (_decide(camera, resolve) if resolve else camera).softmax(2).unbind(1)
        return Verdict(shift, strain, local.softmax(1), merit.softmax(1), log_noise - 4)


@functools.cache
def trained_judge(device: torch.device) -> Judge:
    return load_weights(Judge, WEIGHTS, device)
