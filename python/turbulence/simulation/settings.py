"""What a simulation may be told, and what follows from it."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from turbulence.errors import InputError, require_within
from turbulence.media.bayer import PATTERNS
from turbulence.optics.parameters import STRONGEST, Optics
from turbulence.pixels import Pictures
from turbulence.simulation.camera import Camera

GREEN = 525e-9  # metres
FASTEST_WIND = 1000  # apertures a frame
_INSTANT = 0.05  # apertures of wind, or correlation lost to boiling, between the instants of an exposure
_MOST_INSTANTS = 32
_CAMERA_RANGES: dict[str, tuple[float, float]] = {
    "lens": (0, 32),
    "read_noise": (0, 1),
    "shot_noise": (0, 1),
    "gamma": (1, 4),
    "denoise": (0, 1),
}
_CAMERA_RANGES |= {"sharpen": (0, 10), "sharpen_radius": (0.1, 32), "resize": (0.125, 8)}
_QUALITIES = {"h264": (0, 51), "hevc": (0, 51), "jpeg": (1, 100)}
_NEEDED = ("aperture", "focal_length", "pixel_pitch", "range", "cn2")
_RELATIVE = ("d_over_r0", "sampling", "footprint")


@dataclass(frozen=True, kw_only=True, eq=False)
class SimulationSettings:
    """Give `d_over_r0`, with `sampling` and `footprint` if you like, or else the physical values, in SI units."""

    d_over_r0: float | Pictures | None = None
    """The aperture over Fried's parameter: one number, or an (H, W) map."""
    sampling: float | None = None
    """Pixels per lambda/D; 2 if not given."""
    footprint: float | None = None
    """The aperture's width in scene pixels; 50 if not given."""

    aperture: float | None = None
    focal_length: float | None = None
    pixel_pitch: float | None = None
    wavelength: float | None = None
    """525 nm if not given."""
    range: float | None = None
    cn2: float | None = None
    """In m^(-2/3), all along the path."""

    wind: Sequence[float] | None = None
    """Apertures a frame, rightwards and downwards."""
    wind_speed: Sequence[float] | None = None
    """The same in metres a second, which needs the physical values and `frame_rate`."""
    frame_rate: float | None = None
    boiling: float | None = None
    """The correlation lost each frame, apart from wind. If not given, 0 with wind, and otherwise 1: independent."""

    exposure: float | None = None
    """The share of the time between frames for which the shutter is open. It needs wind or boiling."""
    exposure_time: float | None = None
    """The same in seconds, which needs `frame_rate`."""

    tilt: bool = True
    blur: bool = True
    scatter: bool = True
    """Each pixel spreads its light by its own PSF, as light does; otherwise each gathers through its own."""
    psf: Literal["p2s", "exact"] = "p2s"
    noise: float = 0.0
    """The sensor's standard deviation, as a share of white."""
    camera: Camera | None = None
    """What records the light. Its noise adds to `noise`."""

    def __post_init__(self) -> None:
        for name in (
            "sampling",
            "footprint",
            *_NEEDED,
            "wavelength",
            "frame_rate",
            "boiling",
            "exposure",
            "exposure_time",
        ):
            if getattr(self, name) is not None:
                require_number(name, getattr(self, name))
        require_within("noise", require_number("noise", self.noise), 0, 1)
        for name in ("tilt", "blur", "scatter"):
            if getattr(self, name) not in (True, False):
                raise InputError(f"{name} must be True or False, got {getattr(self, name)!r}")
        if self.psf not in ("p2s", "exact"):
            raise InputError(f"psf must be 'p2s' or 'exact', got {self.psf!r}")
        if not (self.tilt or self.blur):
            raise InputError("tilt and blur are both off, which leaves nothing to simulate")
        if self.psf == "exact" and not self.blur:
            raise InputError("psf 'exact' would go unused: blur is off")
        if self.camera is not None:
            _check_camera(self.camera)
        _ = self.optics, self.motion, self.shutter

    @functools.cached_property
    def optics(self) -> Optics:
        """With a map, its greatest D/r0."""
        relative, physical = self._given(*_RELATIVE), self._given(*_NEEDED, "wavelength")
        if relative and physical:
            raise InputError(f"{relative[0]} and {physical[0]} contradict: the physical values decide {relative[0]}")
        if physical:
            return self._from_physical()
        if self.d_over_r0 is None:
            raise InputError(f"give d_over_r0, from 0 to {STRONGEST:g}, or all of {', '.join(_NEEDED)}")
        strongest = require_number("d_over_r0", self.d_over_r0) if self.map is None else self.map.max().item()
        return Optics(strongest, **{name: float(getattr(self, name)) for name in self._given(*_RELATIVE[1:])})

    @functools.cached_property
    def map(self) -> Tensor | None:
        """D/r0 at each pixel, if it is given so."""
        given = self.d_over_r0
        if not isinstance(given, np.ndarray | Tensor) or given.ndim == 0:
            return None
        if given.ndim != 2 or 0 in given.shape:
            raise InputError(f"a map of d_over_r0 must be (H, W), got {tuple(given.shape)}")
        values = given.detach().float() if isinstance(given, Tensor) else torch.from_numpy(given.astype(np.float32))
        for extreme in values.aminmax():
            require_within("the map of D/r0", extreme.item(), 0, STRONGEST)
        return values

    @functools.cached_property
    def motion(self) -> tuple[tuple[float, float], float]:
        """The wind in apertures a frame, and the boiling."""
        wind = None if self.wind is None else _vector("wind", self.wind)
        if self.wind_speed is not None:
            if wind is not None:
                raise InputError("wind and wind_speed contradict: give one")
            if self.aperture is None or self.frame_rate is None:
                raise InputError("wind_speed needs frame_rate and the physical values; without them, give wind")
            _require_positive("frame_rate", self.frame_rate)
            x, y = (speed / self.aperture / self.frame_rate for speed in _vector("wind_speed", self.wind_speed))
            wind = x, y
        elif self.frame_rate is not None and self.exposure_time is None:
            raise InputError("frame_rate would go unused: only wind_speed and exposure_time need it")
        boiling = float(wind is None) if self.boiling is None else float(self.boiling)
        require_within("boiling", boiling, 0, 1)
        speed = 0 if wind is None else math.hypot(*wind)
        require_within("the wind, in apertures a frame,", speed, 0, FASTEST_WIND)
        if speed and boiling == 1:
            raise InputError("wind contradicts a boiling of 1, which makes frames independent: give from 0 to below 1")
        return wind or (0.0, 0.0), boiling

    @functools.cached_property
    def shutter(self) -> tuple[float, int]:
        """The exposure in frames, and the number of instants whose mean stands for it."""
        name, exposure = "exposure", float(self.exposure or 0)
        if self.exposure_time is not None:
            if self.exposure is not None:
                raise InputError("exposure and exposure_time contradict: give one")
            if self.frame_rate is None:
                raise InputError("exposure_time needs frame_rate; without it, give exposure, as a share of a frame")
            _require_positive("frame_rate", self.frame_rate)
            name, exposure = "exposure_time times frame_rate", round(float(self.exposure_time * self.frame_rate), 6)
        require_within(name, exposure, 0, 1)
        wind, boiling = self.motion
        if not exposure:
            return 0, 1
        if boiling == 1:
            raise InputError("an exposure needs to know how fast the air changes: give wind, or a boiling below 1")
        change = exposure * (math.hypot(*wind) - math.log(1 - boiling))
        return exposure, min(max(math.ceil(change / _INSTANT), 2), _MOST_INSTANTS)

    def _given(self, *names: str) -> list[str]:
        return [name for name in names if getattr(self, name) is not None]

    def _from_physical(self) -> Optics:
        if missing := [name for name in _NEEDED if getattr(self, name) is None]:
            raise InputError(f"the physical values lack {', '.join(missing)}")
        values = {"wavelength": GREEN} | {
            name: float(getattr(self, name)) for name in self._given(*_NEEDED, "wavelength")
        }
        for name, value in values.items():
            _require_positive(name, value, or_zero=name == "cn2")
        try:
            return Optics.from_physical(**values)
        except InputError as error:
            raise InputError(f"{error} from the physical values; are they all in SI units?") from None


def _check_camera(camera: Camera) -> None:
    if not isinstance(camera, Camera):
        raise InputError(f"camera must be a turbulence.Camera, got {type(camera).__name__}")
    for name, ends in _CAMERA_RANGES.items():
        require_within(name, require_number(name, getattr(camera, name)), *ends)
    for name, choices in ("bayer", PATTERNS), ("codec", tuple(_QUALITIES)):
        if getattr(camera, name) not in (None, *choices):
            raise InputError(f"{name} must be one of {', '.join(choices)}, got {getattr(camera, name)!r}")
    if camera.sharpen_radius != 1 and not camera.sharpen:
        raise InputError("sharpen_radius would go unused: sharpen is 0")
    if camera.quality is not None:
        if camera.codec is None:
            raise InputError("quality would go unused: the camera has no codec")
        require_within(
            f"the quality of {camera.codec}", require_number("quality", camera.quality), *_QUALITIES[camera.codec]
        )


def require_number(name: str, value: object) -> float:
    """Python's, NumPy's or torch's, but one."""
    number = value.item() if isinstance(value, np.ndarray | Tensor) and value.ndim == 0 else value
    if not isinstance(number, Real):
        raise InputError(f"{name} must be one number, got {type(value).__name__}")
    return float(number)


def require_whole(name: str, value: object, low: int, high: int) -> int:
    if not (isinstance(value, Integral) and low <= int(value) <= high):
        raise InputError(f"{name} must be a whole number from {low} to {high}, got {value!r}")
    return int(value)


def require_seed(seed: object) -> int:
    return require_whole("seed", seed, 0, 2**64 - 1)


def _require_positive(name: str, value: float, or_zero: bool = False) -> None:
    if not (1e-30 <= value <= 1e30 or (or_zero and value == 0)):  # so that no product overflows
        raise InputError(f"{name} must be {'0 or ' * or_zero}from 1e-30 to 1e30, in SI units, got {value}")


def _vector(name: str, value: Sequence[float]) -> tuple[float, float]:
    try:
        x, y = (require_number(name, each) for each in value)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be two numbers, rightwards and downwards, got {value!r}") from None
    return x, y
