"""ConVRT as published. The paper fixes the structure, the steps, the rate and the prompts; the rest is ours."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from turbulence.convrt.fields import FieldShape, VideoField
from turbulence.convrt.losses import ssim_loss, temporal_loss, text_loss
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


def _random_crop(size: torch.Size, side: int, generator: torch.Generator) -> tuple[slice, ...]:
    """An index into (N, C, H, W). A square that would stick out is pushed in, so that the borders get their turns."""
    starts = (int(torch.randint(-side // 2, length - side // 2, (), generator=generator)) for length in size)
    starts = (max(min(start, length - side), 0) for start, length in zip(starts, size, strict=True))
    return slice(None), slice(None), *(slice(start, start + side) for start in starts)


@torch.enable_grad()
def descend(
    field: VideoField, supervision: Tensor, settings: FieldSettings, priors: Priors, seed: int
) -> Iterator[Tensor]:
    """Fits `field`, one frame a step, and yields the prediction (1, C, H, W) that each step judged."""
    count, size, generator = len(supervision), supervision.shape[-2:], torch.Generator().manual_seed(seed)
    order = torch.rand(math.ceil(settings.steps / count), count, generator=generator).argsort().to(supervision.device)
    with torch.no_grad():  # with no depth, everything counts as far away
        disparity = torch.cat([priors.depth(frame[None]) for frame in supervision]) if priors.depth else None
    optimizer = torch.optim.Adam(field.parameters(), settings.rate, eps=1e-12, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((1 - step / settings.steps) / settings.settling, 1)
    )

    for frame in order.view(-1, 1)[: settings.steps]:
        (predicted, shift), target = field(frame), supervision[frame]
        crop = _random_crop(size, settings.crop, generator)
        if priors.enhancer:
            predicted, target, crop = priors.enhancer(predicted[crop]), target[crop], ()
        loss = (
            settings.mse_weight * F.mse_loss(predicted, target) / field.contrast**2
            + settings.ssim_weight * ssim_loss(predicted, target)
            + settings.temporal_weight * temporal_loss(shift, 0 if disparity is None else disparity[frame])
        )
        if priors.lpips:
            loss = loss + settings.lpips_weight * priors.lpips(predicted[crop], target[crop]).mean()
        if priors.clip:
            loss = loss + settings.text_weight * text_loss(priors.clip(predicted)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        yield predicted.detach()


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
