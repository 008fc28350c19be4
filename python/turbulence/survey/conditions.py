"""What is wrong with footage of a still scene besides the air: ruined frames, camera motion and changing exposure."""

from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from turbulence.survey import remarks
from turbulence.survey.comparison import Comparison, compare_frames
from turbulence.survey.glances import Glances

_EXPOSURE_RANGE = 2.5  # a frame with this many times more or less contrast than the median is ruined
_EXPLAINED = 0.7  # a change of exposure must leave no more than this share of how the frames differ
_NEARLY_REPEATED = 0.15  # of the change between nearby frames
_NEARBY = 4  # frames
_CROSSED = 12.0  # times a block's usual squared mismatch
_RESTING = 4.0  # pixels from one frame to the next


def _stands_out(values: Tensor, sound: Tensor, ratio: Tensor | float) -> Tensor:
    """Which values are over `ratio` times the median of the sound ones, and far outside their scatter, if few are."""
    excess = (values / values[sound].median()).log()
    found = (values > ratio * values[sound].median()) & (excess > 6 * excess[sound].abs().median())
    return found & (found[sound].sum() <= sound.sum() / 3)


def _nearly_repeated(glances: Glances, comparison: Comparison, sound: Tensor) -> Tensor:
    """Lossy video repeats a frame only nearly. Its change is then far less than the air's, before it and after it."""
    resting = comparison.shift.diff(dim=0).norm(dim=1) * glances.cell < _RESTING
    by_air = F.pad(glances.change[1:] * (resting & sound[1:] & sound[:-1]), (1, 0))
    nearby = F.pad(by_air[None], (_NEARBY, _NEARBY), mode="reflect")[0].unfold(0, _NEARBY, 1).amax(1)
    return glances.change < _NEARLY_REPEATED * nearby[: len(sound)].minimum(nearby[-len(sound) :])


def _judge(glances: Glances, comparison: Comparison, key: int) -> dict[int, str]:
    """Each test goes by the frames that passed those before it, and none may leave no frame at all."""
    sound, reasons = torch.ones(len(glances), dtype=torch.bool), {}

    def leave_out(ruined: Tensor, reason: str) -> None:
        if (sound & ~ruined).any():
            reasons.update(dict.fromkeys((sound & ruined).nonzero()[:, 0].tolist(), reason))
            sound.logical_and_(~ruined)

    contrast, mismatch = comparison.contrast, comparison.mismatch
    leave_out(~glances.intact, remarks.CORRUPT)
    leave_out(contrast < 0.05, remarks.BLANK)
    leave_out(glances.repeats, remarks.REPEATED)
    others = sound & (torch.arange(len(sound)) != key)
    if others.sum() > 1:
        leave_out(mismatch > 4 * mismatch[others].quantile(0.25) + 0.25, remarks.UNLIKE)
    usual = contrast[sound].median()
    leave_out(contrast < usual / _EXPOSURE_RANGE, remarks.DARK)
    leave_out(contrast > usual * _EXPOSURE_RANGE, remarks.BRIGHT)
    if sound.sum() > 4:
        # A frame that looks elsewhere has other detail, and less of it to compare.
        away = 1 + 2 * (comparison.shift - comparison.shift[sound].median(0).values).norm(dim=1) / glances.side
        leave_out(_stands_out(glances.grain, sound, 2 * away), remarks.NOISY)
        leave_out(_stands_out(1 / glances.sharpness, sound, 1.25 * away), remarks.SMEARED)
        leave_out(_stands_out(1 / glances.grain, sound, 3 * away), remarks.SMEARED)
        leave_out(_stands_out(mismatch + 0.05, sound, 2 * away), remarks.UNLIKE)
        leave_out(_nearly_repeated(glances, comparison, sound), remarks.REPEATED)
    return reasons


def _crossed(comparison: Comparison, sound: list[int]) -> list[int]:
    """The sound frames in which something else shows, unless they are most."""
    usual = comparison.local[sound].median(0).values
    worst = (comparison.local[sound] / (usual + usual.mean() + 1e-12)).amax(1)
    return torch.tensor(sound)[worst > max(_CROSSED, 2 * worst.median().item())].tolist()


def _exposures(comparison: Comparison) -> tuple[Tensor, Tensor]:
    """Each frame's gain and offset (T, C) from the key's exposure, by the simplest account of how they differ."""
    as_shot, with_gain, with_offset = comparison.errors.square().mean(0).sqrt()
    gain, offset = comparison.mean / comparison.key_mean, torch.zeros_like(comparison.mean)
    if not ((gain > 0) & gain.isfinite()).all():
        with_gain = as_shot
    if with_offset < _EXPLAINED * min(as_shot, with_gain):
        gain = comparison.contrast[:, None].expand_as(offset)
        offset = comparison.mean - gain * comparison.key_mean
    elif not with_gain < _EXPLAINED * as_shot:
        gain = torch.ones_like(offset)
    return gain, offset


@dataclass(frozen=True)
class Conditions:
    """The tensors have a row for every position, which means nothing for a frame that is not sound."""

    sound: list[int]
    ruined: dict[int, str]
    shift: Tensor  # (T, 2): the flow, in pixels, that lays a frame on the sound frames' mean view
    gain: Tensor  # (T, C): a frame is `gain` times what the mean exposure would give, plus `offset`
    offset: Tensor
    crossed: list[int]

    @classmethod
    def of(cls, glances: Glances) -> Self:
        comparison, key = compare_frames(glances)
        ruined = _judge(glances, comparison, key)
        sound = [position for position in range(len(glances)) if position not in ruined]
        gain, offset = torch.ones_like(comparison.mean), torch.zeros_like(comparison.mean)
        gain[sound], offset[sound] = _exposures(comparison[torch.tensor(sound)])
        shift = comparison.shift * glances.cell
        return cls(sound, {}, shift, gain, offset, _crossed(comparison, sound)).without(ruined)

    def without(self, ruined: dict[int, str]) -> Self:
        """The same, about the mean view and exposure of the other frames."""
        sound = [position for position in self.sound if position not in ruined]
        gain = self.gain / self.gain[sound].mean(0)
        shift, offset = self.shift - self.shift[sound].mean(0), self.offset - gain * self.offset[sound].mean(0)
        return type(self)(sound, self.ruined | ruined, shift, gain, offset, self.crossed)

    @property
    def flickers(self) -> bool:
        return bool((self.gain[self.sound] != 1).any())
