"""The blur's estimate: a stack's MTF, from the footage alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from turbulence.deblur.estimator import trained_estimator
from turbulence.deblur.features import blur_features
from turbulence.deblur.noise_whiteness import noise_whiteness
from turbulence.fusion.stacking import Stack
from turbulence.optics.parameters import MAX_D_OVER_R0, SAMPLING_RANGE, Optics
from turbulence.optics.psf import short_exposure_mtf
from turbulence.signal.spectra import ring_frequencies

# A camera that denoises has also sharpened and bent the tones, by amounts that we can't know. Undoing all of the
# blur would then ring, so only this share of it, in decibels, is claimed.
STILL_SHARE, VIDEO_SHARE = 0.42, 0.75  # a video's frames, with fewer neighbours, are deconvolved more warily anyway
_PROCESSED_NOISE = 8.0  # its noise has this much more variance at middle frequencies than the finest ones tell
_BLANK = 1e-10  # less detail than this is rounding error


@dataclass(frozen=True)
class Sample:
    """What one tile says of the blur."""

    features: Tensor
    detail: float
    noise_whiteness: float
    changes: bool

    @classmethod
    def of(
        cls,
        frames: Tensor,
        stack: Stack,
        deviations: Tensor,
        still_share: float | None = None,
        shifts: Tensor | None = None,
    ) -> Self:
        """The last two are for video, as in `blur_features` and `noise_whiteness`."""
        return cls(
            features=blur_features(stack, deviations, still_share),
            detail=stack.contrast.item() ** 2,
            noise_whiteness=noise_whiteness(frames, shifts),
            changes=bool((frames != frames[0]).any()),
        )


@dataclass(frozen=True)
class Calibration:
    optics: Optics
    mtf: Tensor  # (RINGS,): the stack's transfer function, which need not be the textbook one of `optics`
    noise_gain: float = 1.0  # what to multiply a measured noise variance by


def nearest_textbook(mtf: Tensor, d_over_r0: float | None = None, sampling: float | None = None) -> Calibration:
    """The short-exposure blur nearest to `mtf`, among those with the values that are given."""
    strengths = torch.linspace(0, MAX_D_OVER_R0, 61).tolist() if d_over_r0 is None else [d_over_r0]
    samplings = torch.linspace(*SAMPLING_RANGE, 156).tolist() if sampling is None else [sampling]
    frequency = mtf.new_tensor(samplings)[:, None] * ring_frequencies(mtf.device)
    curves = torch.stack([short_exposure_mtf(frequency, strength) for strength in strengths])
    row, column = divmod(int((curves - mtf).square().sum(-1).argmin()), len(samplings))
    return Calibration(Optics(strengths[row], samplings[column]), curves[row, column])


def calibrate(
    samples: Sequence[Sample],
    d_over_r0: float | None = None,
    sampling: float | None = None,
    processed_share: float = STILL_SHARE,
) -> Calibration:
    """One blur for a scene, from its tiles, each trusted as far as it has detail.

    A D/r0 or a sampling that the caller knows is taken as it is.
    """
    features = torch.stack([sample.features for sample in samples])
    detail = features.new_tensor([sample.detail for sample in samples])
    trust = detail / detail.sum()
    estimates = trained_estimator(features.device)(features)
    mtf, strength, pixels = (trust @ estimate for estimate in estimates)
    if detail.max() < _BLANK or not any(sample.changes for sample in samples):
        return nearest_textbook(torch.ones_like(mtf), d_over_r0 or 0, sampling)
    if d_over_r0 is not None or sampling is not None:
        return nearest_textbook(mtf, d_over_r0, sampling)
    raw = trust @ features.new_tensor([sample.noise_whiteness for sample in samples])
    optics = Optics(strength.clamp(0, MAX_D_OVER_R0).item(), pixels.clamp(*SAMPLING_RANGE).item())
    share = processed_share + (1 - processed_share) * raw
    return Calibration(optics, mtf**share, _PROCESSED_NOISE ** (1 - raw.item()))
