"""All that the tiles of a still scene share, but its blur."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from turbulence.survey.conditions import Conditions
from turbulence.survey.footage import Footage
from turbulence.survey.glances import Glances
from turbulence.survey.remarks import CROSSED, SOFT, UNLIKE, counted, left_out_remarks
from turbulence.survey.selection import SelectionSettings, select_frames, typical_frames
from turbulence.survey.sensor import Sensor
from turbulence.survey.tone import Tone


@dataclass(frozen=True)
class Survey:
    footage: Footage
    sensor: Sensor
    conditions: Conditions
    tone: Tone
    digest: str
    fitted: list[int]
    pooled: list[int]
    typical: list[int]

    @classmethod
    def of(cls, footage: Footage, settings: SelectionSettings) -> Self:
        sensor = Sensor.of(footage)
        glances = Glances.of(footage, sensor)
        conditions = Conditions.of(glances)
        merit = glances.sharpness.clone()
        merit[conditions.crossed] -= merit.max()  # what crosses the scene may be sharper than it
        fitted, pooled = select_frames(conditions.sound, merit, settings)
        typical, tone = typical_frames(conditions.sound, fitted, settings), glances.tone(conditions.sound)
        return cls(footage, sensor, conditions, tone, glances.digest, fitted, pooled, typical)

    def without(self, spoilt: list[int]) -> Self:
        conditions = self.conditions.without(dict.fromkeys(spoilt, UNLIKE))
        fitted, typical = ([at for at in positions if at not in spoilt] for positions in (self.fitted, self.typical))
        return replace(self, conditions=conditions, fitted=fitted, typical=typical)

    def read(self, positions: list[int]) -> Iterator[Tensor]:
        return map(self.sensor.clean, self.footage.read(positions))

    def numbers(self, positions: list[int]) -> list[int]:
        """In the source."""
        return [self.footage.indices[position] for position in sorted(positions)]

    @property
    def left_out(self) -> dict[int, str]:
        """The reason for each frame, by its number in the source."""
        used = {*self.fitted, *self.pooled}
        ruined = dict.fromkeys(self.conditions.crossed, CROSSED) | self.conditions.ruined
        return {index: ruined.get(at, SOFT) for at, index in enumerate(self.footage.indices) if at not in used}

    @property
    def remarks(self) -> list[str]:
        said, gain = left_out_remarks(self.left_out), self.conditions.gain[self.conditions.sound]
        if self.sensor.hot_pixels:
            said.append(f"Mended {counted(self.sensor.hot_pixels, 'hot or dead pixel')}.")
        if self.conditions.flickers:
            said.append(f"Evened out the exposure, whose gain ran from {gain.min():.2f} to {gain.max():.2f}.")
        return said
