"""Frames that can't be used. A still's are tested against the key frame, and a video's against their neighbours."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from turbulence.preprocess.frame_statistics import FrameStatistics
from turbulence.preprocess.key_frame import KeyFrameMatch
from turbulence.preprocess.remarks import BLANK, BRIGHT, CORRUPT, DARK, NOISY, REPEATED, SMEARED, UNLIKE

_NEARBY = 4  # frames
_RESTING = 4.0  # pixels from one frame to the next
_NEIGHBOURS = 7  # so up to three bad frames may come in a row


@dataclass(frozen=True)
class BadFrameSettings:
    """For a still. Each is a limit: a stricter one lets less damage in, and loses more good frames to strong air."""

    blank: float = 0.05
    """The share of the key frame's contrast under which a frame is blank."""
    exposure_range: float = 2.5
    """How many times more or less contrast than the median a frame may have."""
    noisy: float = 2.0
    """How many times the median grain it may have."""
    smeared: tuple[float, float] = (1.25, 3.0)
    """How many times less sharpness than the median it may have, and how many times less grain."""
    unlike: float = 2.0
    """How many times the median mismatch with the key frame it may have."""
    repeated: float = 0.15
    """The share of the change between nearby frames under which it only repeats the last."""
    occluded: float = 12.0
    """How many times a block's usual squared mismatch makes it the last to be selected."""
    most_hidden: float = 0.05
    """The share of its picture that may be occluded, where few other frames have any occlusion."""


def _stands_out(values: Tensor, valid: Tensor, ratio: Tensor | float) -> Tensor:
    """Which values are over `ratio` times the median of the valid ones, and far outside their scatter, if few are."""
    excess = (values / values[valid].median()).log()
    found = (values > ratio * values[valid].median()) & (excess > 6 * excess[valid].abs().median())
    return found & (found[valid].sum() <= valid.sum() / 3)


def _nearly_repeated(statistics: FrameStatistics, match: KeyFrameMatch, valid: Tensor, share: float) -> Tensor:
    """Lossy video repeats a frame only nearly. Its change is then far less than the air's, before it and after it."""
    resting = match.shift.diff(dim=0).norm(dim=1) * statistics.cell < _RESTING
    by_air = F.pad(statistics.change[1:] * (resting & valid[1:] & valid[:-1]), (1, 0))
    nearby = F.pad(by_air[None], (_NEARBY, _NEARBY), mode="reflect")[0].unfold(0, _NEARBY, 1).amax(1)
    return statistics.change < share * nearby[: len(valid)].minimum(nearby[-len(valid) :])


def bad_still_frames(
    statistics: FrameStatistics, match: KeyFrameMatch, key: int, settings: BadFrameSettings
) -> dict[int, str]:
    """Each test goes by the frames that passed those before it, and none may leave no frame at all."""
    valid, reasons = torch.ones(len(statistics), dtype=torch.bool), {}

    def leave_out(bad: Tensor, reason: str) -> None:
        if (valid & ~bad).any():
            reasons.update(dict.fromkeys((valid & bad).nonzero()[:, 0].tolist(), reason))
            valid.logical_and_(~bad)

    contrast, mismatch = match.contrast, match.mismatch
    leave_out(~statistics.intact, CORRUPT)
    leave_out(contrast < settings.blank, BLANK)
    leave_out(statistics.repeats, REPEATED)
    others = valid & (torch.arange(len(valid)) != key)
    if others.sum() > 1:
        leave_out(mismatch > 4 * mismatch[others].quantile(0.25) + 0.25, UNLIKE)
    usual = contrast[valid].median()
    leave_out(contrast < usual / settings.exposure_range, DARK)
    leave_out(contrast > usual * settings.exposure_range, BRIGHT)
    if valid.sum() > 4:
        # A frame that looks elsewhere has other detail, and less of it to compare.
        away = 1 + 2 * (match.shift - match.shift[valid].median(0).values).norm(dim=1) / statistics.side
        leave_out(_stands_out(statistics.grain, valid, settings.noisy * away), NOISY)
        leave_out(_stands_out(1 / statistics.sharpness, valid, settings.smeared[0] * away), SMEARED)
        leave_out(_stands_out(1 / statistics.grain, valid, settings.smeared[1] * away), SMEARED)
        leave_out(_stands_out(mismatch + 0.05, valid, settings.unlike * away), UNLIKE)
        leave_out(_nearly_repeated(statistics, match, valid, settings.repeated), REPEATED)
    return reasons


def bad_video_frames(statistics: FrameStatistics) -> dict[int, str]:
    """The positions of frames that are unlike those on both sides of them, or only repeat a valid one, and why.

    A cut or a fade makes no bad frame.
    """
    blocks, bad = statistics.blocks(range(len(statistics))), {}
    for position, frame in enumerate(blocks):
        start = max(min(position - _NEIGHBOURS // 2, len(blocks) - _NEIGHBOURS), 0)
        window = blocks[start : start + _NEIGHBOURS]
        shapes = F.normalize(window - window.mean(1, keepdim=True), eps=1e-30)  # free of the exposure
        distances = (shapes - shapes[position - start]).norm(dim=1)
        steps = shapes.diff(dim=0).norm(dim=1)[~statistics.held[start + 1 : start + _NEIGHBOURS]]
        if not statistics.intact[position]:
            bad[position] = CORRUPT
        elif statistics.held[position] and bad.get(position - 1, REPEATED) == REPEATED:
            bad[position] = REPEATED
        elif len(window) < 3:
            continue
        elif frame.std() < 0.05 * window.std(1).median():
            bad[position] = BLANK
        elif len(steps) and distances.quantile(0.5) > 3 * steps.median() + 0.3:
            bad[position] = UNLIKE
    return bad
