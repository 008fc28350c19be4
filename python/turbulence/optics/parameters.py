"""What the air and the camera are like, in the units that decide the picture."""

import math
from dataclasses import dataclass
from typing import Self

from turbulence.errors import require_within
from turbulence.optics.zernike import TILT_MODES, noll_covariance

STRONGEST = 8.0  # D/r0 that can be simulated
MAX_D_OVER_R0 = 6.0  # that can be restored
SAMPLING_RANGE = (0.25, 8.0)


@dataclass(frozen=True)
class Optics:
    d_over_r0: float
    """Aperture diameter over Fried's parameter."""
    sampling: float = 2.0
    """Pixels per lambda/D; 2 is Nyquist."""
    footprint: float = 50.0
    """The aperture's width in scene pixels: the scale on which tilt and blur change across the picture."""

    def __post_init__(self) -> None:
        require_within("D/r0", self.d_over_r0, 0, STRONGEST)
        require_within("sampling", self.sampling, *SAMPLING_RANGE)
        require_within("footprint", self.footprint, 1)

    @classmethod
    def from_physical(
        cls, aperture: float, focal_length: float, pixel_pitch: float, wavelength: float, range: float, cn2: float
    ) -> Self:
        """From SI units, for a spherical wave in uniform air: r0 = (0.423 k^2 Cn2 3L/8)^(-3/5).

        >>> optics = Optics.from_physical(0.1, 1.0, 2.5e-6, 500e-9, 1000, 1e-14)
        >>> round(optics.d_over_r0, 2), round(optics.sampling, 2), round(optics.footprint, 2)
        (2.75, 2.0, 40.0)
        """
        d_over_r0 = aperture * (0.423 * (2 * math.pi / wavelength) ** 2 * cn2 * 3 / 8 * range) ** (3 / 5)
        pixel_angle = pixel_pitch / focal_length
        return cls(d_over_r0, wavelength / aperture / pixel_angle, aperture / range / pixel_angle)

    @property
    def phase_scale(self) -> float:
        """Phase rms, relative to D/r0 = 1."""
        return self.d_over_r0 ** (5 / 6)

    @property
    def pixels_per_radian(self) -> float:
        """How far one radian of a Zernike tilt mode moves the image."""
        return 2 / math.pi * self.sampling

    @property
    def tilt_rms(self) -> float:
        """Image motion along one axis, in pixels rms.

        >>> round(Optics(d_over_r0=1, sampling=2).tilt_rms, 2)
        0.85
        """
        return math.sqrt(noll_covariance(TILT_MODES)[0, 0]) * self.phase_scale * self.pixels_per_radian
