"""How footage is shown: its timing, colour tags, pixel shape, sound and date. Outputs take these from its source."""

from dataclasses import dataclass, replace
from datetime import datetime
from fractions import Fraction
from pathlib import Path
from typing import Self

DEFAULT_RATE = Fraction(25)
# Codes of ITU-T H.273, which FFmpeg shares.
RGB, BT709, UNSPECIFIED = 0, 1, 2


@dataclass(frozen=True)
class Colour:
    primaries: int = UNSPECIFIED
    transfer: int = UNSPECIFIED
    matrix: int = RGB  # also for grey
    full_range: bool = False  # of YUV


@dataclass(frozen=True)
class Sound:
    path: Path
    whole: bool  # False if it must be cut to some of the frames


@dataclass(frozen=True)
class Playback:
    rate: Fraction = DEFAULT_RATE  # frames a second; the mean, if it varies
    tick: Fraction = 1 / DEFAULT_RATE  # seconds
    stamps: tuple[int, ...] = (0, 1)  # in ticks: when each frame starts, then when the last one ends
    colour: Colour = Colour()
    aspect: Fraction | None = None  # a pixel's width over its height
    sound: Sound | None = None
    created: datetime | None = None  # when the recording began

    def time(self, index: int) -> Fraction:
        """Seconds from the first frame to this one. Past the last stamp, frames follow at the mean rate.

        >>> [str(Playback(Fraction(5), Fraction(1, 10), (7, 8, 11)).time(index)) for index in range(4)]
        ['0', '1/10', '2/5', '3/5']
        """
        known = min(index, len(self.stamps) - 1)
        return (self.stamps[known] - self.stamps[0]) * self.tick + (index - known) / self.rate

    def at_rate(self, rate: Fraction) -> Self:
        """Evenly spaced frames, which the sound would no longer match."""
        return replace(self, rate=rate, tick=1 / rate, stamps=(0, 1), sound=None)


def parse_time(text: object) -> datetime | None:
    """ISO 8601, or else None, as for the year 1 of a clock that was never set."""
    try:
        time = datetime.fromisoformat(str(text).strip())
    except ValueError:
        return None
    return time if time.year > 1900 else None
