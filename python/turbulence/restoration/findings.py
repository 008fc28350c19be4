"""What any restoration tells besides its pictures."""

from dataclasses import dataclass

from turbulence.motion.tilt_statistics import TiltCorrelation
from turbulence.settings import Settings


@dataclass(frozen=True)
class Findings:
    tilt_rms: float
    """The motion that was taken out, along one axis, in pixels."""
    tilt_correlation: TiltCorrelation
    noise: float
    """A frame's typical fine-grained deviation in brightness from the others, as a share of white."""
    frames_used: list[int]
    frames_read: int
    left_out: dict[int, str]
    """Why no result draws on each of the other frames."""
    remarks: list[str]
    """What was found wrong with the footage, and what was done about it, in sentences."""
    seconds: dict[str, float]
    """Each stage's time."""
    settings: Settings
    device: str
