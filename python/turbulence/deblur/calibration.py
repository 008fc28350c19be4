"""The blur's estimate: a stack's MTF, from the footage alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from turbulence.deblur.estimator import Estimate, trained_estimator
from turbulence.deblur.features import frame_features, picture_features, unpack
from turbulence.fusion.lucky import lucky_detail
from turbulence.fusion.stacking import Stack
from turbulence.optics.parameters import MAX_D_OVER_R0, SAMPLING_RANGE, Optics
from turbulence.optics.psf import short_exposure_mtf
from turbulence.signal.colour import to_opponent
from turbulence.signal.spectra import ring_frequencies

_BLANK = 1e-10  # less detail than this is rounding error


@dataclass(frozen=True)
class Sample:
    """What one part of the picture says of the blur."""

    frame_features: Tensor
    picture_features: Tensor
    detail: float
    changes: bool

    @classmethod
    def of(cls, frames: Tensor, stack: Stack, deviations: Tensor, still_share: float | None = None) -> Self:
        """The last three are as in `frame_features`."""
        lucky = lucky_detail(to_opponent(stack.image)[:1], deviations[:, :1])
        return cls(
            frame_features=frame_features(stack, deviations, still_share),
            picture_features=picture_features(stack.image, lucky),
            detail=stack.contrast.item() ** 2,
            changes=bool((frames != frames[0]).any()),
        )


@dataclass(frozen=True)
class Calibration:
    """All that the deconvolver is told of the footage."""

    optics: Optics
    mtf: Tensor  # (RINGS,), or one for each channel: the stack's, which need not be the textbook one of `optics`
    cues: Tensor  # an `Estimate`'s

    @property
    def linear(self) -> bool:
        """Whether the values are more likely than not in proportion to the light that was blurred."""
        return bool(self.cues[0] < 0.5)


def nearest_textbook(
    mtf: Tensor, d_over_r0: float | None = None, sampling: float | None = None
) -> tuple[Optics, Tensor]:
    """The short-exposure blur nearest to `mtf`, among those with the values that are given, and its own MTF."""
    strengths = torch.linspace(0, MAX_D_OVER_R0, 61).tolist() if d_over_r0 is None else [d_over_r0]
    samplings = torch.linspace(*SAMPLING_RANGE, 156).tolist() if sampling is None else [sampling]
    frequency = mtf.new_tensor(samplings)[:, None] * ring_frequencies(mtf.device)
    curves = torch.stack([short_exposure_mtf(frequency, strength) for strength in strengths])
    row, column = divmod(int((curves - mtf).square().sum(-1).argmin()), len(samplings))
    return Optics(strengths[row], samplings[column]), curves[row, column]


def estimate_each(samples: Sequence[Sample]) -> Estimate:
    frames = torch.stack([sample.frame_features for sample in samples])
    pictures = torch.stack([sample.picture_features for sample in samples])
    return trained_estimator(frames.device)(*unpack(frames, pictures))


def calibrate(samples: Sequence[Sample], d_over_r0: float | None = None, sampling: float | None = None) -> Calibration:
    """One blur for a scene, from its parts, each trusted as far as it has detail and is sure of itself.

    A D/r0 or a sampling that the caller knows is taken as it is.
    """
    each = estimate_each(samples)
    detail = each.encoded.new_tensor([sample.detail for sample in samples])
    trust = detail * torch.exp(-each.log_doubt.mean(1))
    estimate = each.mean((trust / trust.sum())[None])
    mtf, cues = estimate.log_mtf[0].exp(), estimate.cues[0]
    if detail.max() < _BLANK or not any(sample.changes for sample in samples):
        return Calibration(*nearest_textbook(torch.ones_like(mtf), d_over_r0 or 0, sampling), cues)
    if d_over_r0 is not None or sampling is not None:
        return Calibration(*nearest_textbook(mtf, d_over_r0, sampling), cues)
    strength, pixels = estimate.d_over_r0.clamp(0, MAX_D_OVER_R0), estimate.log_sampling.exp().clamp(*SAMPLING_RANGE)
    return Calibration(Optics(strength.item(), pixels.item()), mtf, cues)
