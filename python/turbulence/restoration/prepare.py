"""The first stage: read every frame once, choose those to use, and hold the best."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from turbulence.preprocess.footage import Footage
from turbulence.preprocess.sensor import Sensor
from turbulence.preprocess.still import StillFrames
from turbulence.preprocess.working_scale import PATCH, spread_frames, working_size
from turbulence.progress import Tally
from turbulence.restoration.aligned_crops import AlignedFrames
from turbulence.settings import Settings


@dataclass(frozen=True)
class PreparedFrames:
    still: StillFrames
    """What is known of every frame, and the way to read any."""
    fitted: AlignedFrames
    """The best frames, in memory, with their occlusions masked."""

    @property
    def size(self) -> torch.Size:
        """Of the picture inside any bars, at the working scale."""
        return self.fitted.size


def prepare_frames(footage: Footage, mask: Tensor | None, settings: Settings, tally: Tally) -> PreparedFrames:
    tally.begin("read", 0, 1)
    with tally.stages({"read": 1}).run("read"):
        still = StillFrames.of(footage, Sensor.of(footage, settings.stillness, mask), settings.selection)
        held = dict(zip(still.fitted, still.read(still.fitted), strict=True))
        still = replace(still, size=_working_size(still, held, settings))
        held = {position: still.reduce(frame) for position, frame in held.items()}
        fitted, damaged = _align(still, held, settings)
        if damaged:  # the mean view and exposure are now those of the others
            still = still.without(damaged)
            fitted, _ = _align(still, held, settings)
        if fitted.better_view is not None:
            still = replace(still, conditions=still.conditions.seen_from(still.fitted[fitted.better_view]))
            fitted, _ = _align(still, held, settings)
    return PreparedFrames(still, fitted)


def _working_size(still: StillFrames, held: Mapping[int, Tensor], settings: Settings) -> torch.Size:
    positions = [still.fitted[index] for index in spread_frames(len(still.fitted))]
    few = AlignedFrames(still, positions, [held[position] for position in positions])
    patches = [
        few.of(place, torch.device("cpu")).frames for place in few.patches(replace(settings.patches, size=PATCH))
    ]
    return working_size(few.size, patches, len(still.fitted), settings.scale)


def _align(still: StillFrames, held: Mapping[int, Tensor], settings: Settings) -> tuple[AlignedFrames, list[int]]:
    """The fitted frames, and the positions of any few that prove, side by side, to be corrupt in part."""
    positions = still.fitted * (2 if len(still.fitted) == 1 else 1)  # a lone valid frame comes back as it is
    aligned = AlignedFrames(still, positions, [held[position] for position in positions])
    hidden = aligned.mask_occlusions(settings.occlusion)
    most_hidden = settings.selection.bad_frames.most_hidden
    few = (hidden > hidden.max() / 10).sum() <= len(hidden) / 5
    return aligned, [position for position, share in zip(positions, hidden, strict=True) if few and share > most_hidden]
