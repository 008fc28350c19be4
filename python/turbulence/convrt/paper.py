"""ConVRT as published. The paper fixes the structure, the steps, the rate and the prompts; the rest is ours."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from turbulence.convrt.fields import FieldShape, VideoField
from turbulence.convrt.losses import ssim_loss, temporal_loss, text_loss
from turbulence.descent import Adam, take_steps
from turbulence.errors import require_within
from turbulence.priors import Priors, PriorSettings
from turbulence.progress import Advance

MAX_STEPS = 1_000_000


@dataclass(frozen=True)
class FieldSettings:
    steps: int = 6000
    rate: float = 2e-3
    priors: PriorSettings = PriorSettings()  # noqa: RUF009 (frozen)
    shape: FieldShape = FieldShape()  # noqa: RUF009 (frozen)
    settling: float = 0.3
    """The last share of the steps, over which the rate falls to zero."""
    mse_weight: float = 1.0
    """For the MSE as a share of the supervision's variance."""
    ssim_weight: float = 1.0
    lpips_weight: float = 0.2
    temporal_weight: float = 0.01
    """For a warp of one pixel. More holds the scene still, and real motion too."""
    text_weight: float = 0.1
    crop: int = 128
    """The side of the random square that LPIPS and the enhancer see at each step. Their time and memory follow it."""

    def __post_init__(self) -> None:
        require_within("steps", self.steps, 1, MAX_STEPS)


def _random_corners(count: int, size: torch.Size, side: int, generator: torch.Generator) -> Tensor:
    """(count, 2) tops and lefts. A square that would stick out is pushed in, so that the borders get their turns."""
    lengths = torch.tensor(size)
    centres = torch.randint(size.numel(), (count, 2), generator=generator) % lengths
    return (centres - side // 2).minimum(lengths - side).clamp(min=0)


def _crop(pictures: Tensor, corner: Tensor, side: int) -> Tensor:
    """A slice would need the corner on the host."""
    for axis, start in zip((-2, -1), corner, strict=True):
        span = start + torch.arange(min(side, pictures.shape[axis]), device=start.device)
        pictures = pictures.index_select(axis, span)
    return pictures


@torch.enable_grad()
def descend(
    field: VideoField, supervision: Tensor, settings: FieldSettings, priors: Priors, seed: int
) -> Iterator[Tensor]:
    """Fits `field`, one frame a step. Yields the prediction (1, C, H, W) that each step judged, until the next."""
    count, steps, generator = len(supervision), settings.steps, torch.Generator().manual_seed(seed)
    order = torch.rand(math.ceil(steps / count), count, generator=generator).argsort().view(-1, 1)[:steps]
    corners = _random_corners(steps, supervision.shape[-2:], settings.crop, generator)
    paces = (torch.arange(steps, 0, -1) / steps / settings.settling).clamp(max=1)
    with torch.no_grad():  # with no depth, everything counts as far away
        disparity = torch.cat([priors.depth(frame[None]) for frame in supervision]) if priors.depth else None
    adam = Adam((field.parameters(), settings.rate))

    def step(frame: Tensor, corner: Tensor, pace: Tensor) -> Tensor:
        (predicted, shift), target = field(frame), supervision[frame]
        if priors.enhancer or priors.lpips:
            patch, target_patch = (_crop(each, corner, settings.crop) for each in (predicted, target))
        if priors.enhancer:
            patch = priors.enhancer(patch)
            predicted, target = patch, target_patch
        loss = (
            settings.mse_weight * F.mse_loss(predicted, target) / field.contrast**2
            + settings.ssim_weight * ssim_loss(predicted, target)
            + settings.temporal_weight * temporal_loss(shift, 0 if disparity is None else disparity[frame])
        )
        if priors.lpips:
            loss = loss + settings.lpips_weight * priors.lpips(patch, target_patch).mean()
        if priors.clip:
            loss = loss + settings.text_weight * text_loss(priors.clip(predicted)).mean()
        adam.step(loss, pace)
        return predicted.detach()

    yield from take_steps(step, *(table.to(supervision.device) for table in (order, corners, paces)))


@torch.no_grad()
def fit_as_published(
    supervision: Tensor,
    settings: FieldSettings,
    priors: Priors,
    seed: int,
    advance: Advance,
    motion: Tensor | None = None,
) -> Tensor:
    """Steady frames that follow `supervision` (T, C, H, W) in [0, 1], given the priors that `settings` names.

    `motion` (T, 2, H, W) is a known part of the warp: frame t at p shows the canonical picture at p + motion[t](p).
    """
    supervision = supervision.detach()
    field = VideoField(supervision, settings.shape, seed, None if motion is None else motion.detach())
    for _ in descend(field, supervision, settings, priors, seed):
        advance(1 / settings.steps)
    frames = [field(frame)[0] for frame in torch.arange(len(supervision), device=supervision.device)[:, None]]
    return torch.cat([priors.enhancer(frame) for frame in frames] if priors.enhancer else frames).clamp(0, 1)
