"""The blur of a stack, estimated from the footage alone. `scripts/train_calibration.py` trains the estimator."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from turbulence.fitting.spectra import RINGS, ring_frequencies
from turbulence.networks import load_weights, perceptron
from turbulence.optics.parameters import MAX_D_OVER_R0, SAMPLING_RANGE, Optics
from turbulence.optics.psf import short_exposure_mtf
from turbulence.survey.evidence import EVIDENCE_LENGTH

WEIGHTS = files(__package__) / "calibration.npz"
_MEMBERS = 4


@dataclass(frozen=True)
class Calibration:
    optics: Optics
    mtf: Tensor  # (RINGS,): the stack's transfer function, which need not be the textbook one of `optics`


class Estimator(nn.Module):
    """A few small networks. Where the evidence is weak they were taught to claim less blur, and they disagree."""

    centre: Tensor
    spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(EVIDENCE_LENGTH))
        self.register_buffer("spread", torch.ones(EVIDENCE_LENGTH))
        self.members = nn.ModuleList(perceptron(EVIDENCE_LENGTH, 192, 192, RINGS + 1) for _ in range(_MEMBERS))

    def forward(self, evidence: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(N, evidence) -> each member's MTF (members, N, RINGS), D/r0 and sampling (members, N)."""
        standard = 3 * torch.tanh((evidence - self.centre) / self.spread / 3)
        outputs = torch.stack([member(standard) for member in self.members])
        attenuation = F.pad(F.softplus(outputs[..., 2:] - 2).cumsum(-1), (1, 0))
        return torch.exp(-attenuation), outputs[..., 0] + 2, 2 * torch.exp(outputs[..., 1])


@functools.cache
def trained_estimator(device: torch.device) -> Estimator:
    return load_weights(Estimator, WEIGHTS, device)


def nearest_textbook(mtf: Tensor, d_over_r0: float | None = None, sampling: float | None = None) -> Calibration:
    """The short-exposure blur nearest to `mtf`, among those with the values that are given."""
    strengths = torch.linspace(0, MAX_D_OVER_R0, 61).tolist() if d_over_r0 is None else [d_over_r0]
    samplings = torch.linspace(*SAMPLING_RANGE, 156).tolist() if sampling is None else [sampling]
    frequency = mtf.new_tensor(samplings)[:, None] * ring_frequencies(mtf.device)
    curves = torch.stack([short_exposure_mtf(frequency, strength) for strength in strengths])
    row, column = divmod(int((curves - mtf).square().sum(-1).argmin()), len(samplings))
    return Calibration(Optics(strengths[row], samplings[column]), curves[row, column])


def calibrate(
    evidence: Sequence[Tensor], detail: Sequence[float], d_over_r0: float | None = None, sampling: float | None = None
) -> Calibration:
    """One blur for a scene, from each tile's evidence, trusted as far as the tile has detail.

    A D/r0 or a sampling that the caller knows is taken as it is.
    """
    device = evidence[0].device
    trust = F.normalize(torch.tensor(detail, device=device) + 1e-12, p=1, dim=0)
    estimates = trained_estimator(device)(torch.stack(list(evidence)))
    mtf, strength, pixels = (torch.tensordot(trust, estimate.mean(0), dims=1) for estimate in estimates)
    if d_over_r0 is not None or sampling is not None:
        return nearest_textbook(mtf, d_over_r0, sampling)
    return Calibration(Optics(strength.clamp(0, MAX_D_OVER_R0).item(), pixels.clamp(*SAMPLING_RANGE).item()), mtf)
