"""A still's frames, preprocessed: which are used, and how each is mended, moved and exposed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from turbulence.pixels import as_float
from turbulence.preprocess.conditions import Conditions
from turbulence.preprocess.footage import Footage
from turbulence.preprocess.frame_selection import SelectionSettings, select_frames, typical_frames
from turbulence.preprocess.frame_statistics import FrameStatistics
from turbulence.preprocess.remarks import OCCLUDED, REPEATED, SOFT, UNLIKE, counted, left_out_remarks
from turbulence.preprocess.sensor import Sensor
from turbulence.preprocess.tone import Tone
from turbulence.signal.resizing import resize

_SHAKEN = 6.0  # pixels rms, which the air alone hardly moves a whole picture


@dataclass(frozen=True)
class StillFrames:
    footage: Footage
    sensor: Sensor
    conditions: Conditions
    tone: Tone
    digest: str
    fitted: list[int]
    pooled: list[int]
    typical: list[int]
    size: Sequence[int]
    """That at which the picture area is restored: its own, or the working scale's."""

    @classmethod
    def of(cls, footage: Footage, sensor: Sensor, settings: SelectionSettings) -> Self:
        statistics = FrameStatistics.of(footage, sensor)
        conditions = Conditions.of(statistics, settings.bad_frames)
        merit = statistics.sharpness.clone()
        merit[conditions.occluded] -= merit.max()  # what crosses the scene may be sharper than it
        fitted, pooled = select_frames(conditions.valid, merit, settings)
        typical, tone = typical_frames(conditions.valid, fitted, settings), statistics.tone(conditions.valid)
        size = sensor.size
        return cls(footage, sensor, conditions, tone, statistics.digest, fitted, pooled, typical, size)

    def without(self, bad: list[int]) -> Self:
        conditions = self.conditions.without(dict.fromkeys(bad, UNLIKE))
        fitted, typical = ([at for at in positions if at not in bad] for positions in (self.fitted, self.typical))
        return replace(self, conditions=conditions, fitted=fitted, typical=typical)

    def read(self, positions: list[int]) -> Iterator[Tensor]:
        return (self.reduce(self.sensor.clean(frame)) for frame in self.footage.read(positions))

    def reduce(self, picture: Tensor) -> Tensor:
        """A picture area at the working scale."""
        return picture if self.reduction == 1 else resize(as_float(picture), self.size)

    @property
    def sees_behind_overlays(self) -> bool:
        """Whether the camera moves so far that some frames show what an overlay hides in others."""
        shift = self.conditions.shift[self.conditions.valid]
        return bool(self.sensor.overlays.mask.any() and shift.std(0, correction=0).norm() > _SHAKEN)

    def middle(self) -> Tensor:
        """The whole frame, as it came in, whose overlays the result shows: the valid one nearest the middle."""
        valid = [at for at in range(len(self.footage)) if self.conditions.bad.get(at, REPEATED) == REPEATED]
        return next(self.footage.read([min(valid, key=lambda at: abs(at - len(self.footage) // 2))]))

    @property
    def reduction(self) -> float:
        """The footage's pixels in one of the working scale's."""
        return self.sensor.size[1] / self.size[1]

    def numbers(self, positions: list[int]) -> list[int]:
        """In the source."""
        return [self.footage.indices[position] for position in sorted(positions)]

    @property
    def left_out(self) -> dict[int, str]:
        """The reason for each frame, by its number in the source."""
        used = {*self.fitted, *self.pooled}
        bad = dict.fromkeys(self.conditions.occluded, OCCLUDED) | self.conditions.bad
        return {index: bad.get(at, SOFT) for at, index in enumerate(self.footage.indices) if at not in used}

    @property
    def remarks(self) -> list[str]:
        said, gain = left_out_remarks(self.left_out), self.conditions.gain[self.conditions.valid]
        if self.sensor.hot_pixels:
            said.append(f"Mended {counted(self.sensor.hot_pixels, 'hot or dead pixel')}.")
        if self.conditions.flickers:
            said.append(f"Evened out the exposure, whose gain ran from {gain.min():.2f} to {gain.max():.2f}.")
        return said + self.sensor.remarks
