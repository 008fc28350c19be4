"""Pretrained networks that judge or enhance pictures. Their libraries are imported on first use."""

from dataclasses import dataclass

import torch

from turbulence.priors.clip import ClipPrior, PromptPair, load_clip
from turbulence.priors.depth import Depth, load_depth
from turbulence.priors.enhancer import Enhancer, load_enhancer
from turbulence.priors.frozen import fastest_dtype
from turbulence.priors.perceptual import Lpips, load_lpips
from turbulence.priors.sources import SOURCES, Folder, check_available

__all__ = ["PriorSettings", "Priors", "PromptPair", "check_priors", "load_clip", "load_lpips", "load_priors"]


@dataclass(frozen=True)
class PriorSettings:
    lpips: bool = True
    clip: bool = True
    depth: bool = True
    enhancer: bool = True
    weights: Folder = None
    """A folder with a subfolder for each prior; nothing is then downloaded. With none, they come from Hugging Face."""
    positive: str = "a clean and sharp natural image"
    negative: str = "a degraded image with noise and turbulence distortion"

    def __post_init__(self) -> None:
        PromptPair(self.positive, self.negative)


@dataclass(frozen=True)
class Priors:
    """Loaded and frozen, so any number of fits can share them. One that is switched off is None."""

    lpips: Lpips | None = None
    clip: ClipPrior | None = None
    depth: Depth | None = None
    enhancer: Enhancer | None = None


def check_priors(settings: PriorSettings) -> None:
    """Refuse priors that are plainly missing, without importing or downloading any."""
    check_available([name for name in SOURCES if getattr(settings, name)], settings.weights)


def load_priors(settings: PriorSettings, device: torch.device) -> Priors:
    """The priors that are switched on, or an `InputError` that says what to install or where to put weights."""
    check_priors(settings)
    folder, dtype = settings.weights, fastest_dtype(device)
    prompts = [PromptPair(settings.positive, settings.negative)]
    return Priors(
        enhancer=load_enhancer(folder, device, dtype) if settings.enhancer else None,
        depth=load_depth(folder, device) if settings.depth else None,
        clip=load_clip(folder, device, prompts, dtype) if settings.clip else None,
        lpips=load_lpips(folder, device, dtype) if settings.lpips else None,
    )
