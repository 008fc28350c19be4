"""Presets: which stages a restoration runs, and with what values."""

from dataclasses import dataclass, field, replace

from turbulence.convrt.steadying import SteadyingSettings
from turbulence.errors import InputError, require_within
from turbulence.fitting.registration import RegistrationSettings
from turbulence.media.formats import MAX_SIDE
from turbulence.tiling.tiles import TileSettings
from turbulence.tmfs.joint import JointSettings
from turbulence.tmfs.paper import PaperSettings

MAX_SHARPEN = 4.0


@dataclass(frozen=True)
class Settings:
    preset: str
    sharpen: float = 1.0
    d_over_r0: float | None = None
    sampling: float | None = None
    seed: int = 0
    most_frames: int = 64
    """Of a longer clip, only this many of the sharpest are used. More cost time and gain little."""
    tiles: TileSettings = field(default_factory=TileSettings)
    registration: RegistrationSettings = field(default_factory=RegistrationSettings)
    steadying: SteadyingSettings = field(default_factory=SteadyingSettings)
    deconvolve: bool = False
    # A fit with no settings is not run.
    joint: JointSettings | None = None
    paper: PaperSettings | None = None


PRESETS = {
    "fast": Settings("fast", deconvolve=True),
    "default": Settings("default", deconvolve=True, joint=JointSettings()),
    "paper": Settings("paper", tiles=TileSettings(size=320), paper=PaperSettings()),
}


def choose_settings(
    preset: str, sharpen: float, d_over_r0: float | None, sampling: float | None, seed: int, tile: int | None = None
) -> Settings:
    """A preset with the caller's options, once they are checked."""
    if preset not in PRESETS:
        raise InputError(f"preset must be one of {', '.join(PRESETS)}, got {preset!r}")
    require_within("sharpen", sharpen, 0, MAX_SHARPEN)
    require_within("seed", seed, 0, 2**63)
    given = {name: value for name, value in (("d_over_r0", d_over_r0), ("sampling", sampling)) if value is not None}
    start = replace(PaperSettings().optics, **given)  # `Optics` checks the ranges

    settings = replace(PRESETS[preset], sharpen=sharpen, d_over_r0=d_over_r0, sampling=sampling, seed=seed)
    if tile is not None:
        require_within("tile", tile, 2 * settings.tiles.overlap, MAX_SIDE)
        settings = replace(settings, tiles=replace(settings.tiles, size=int(tile)))
    if sharpen == 0:
        return replace(settings, deconvolve=False, joint=None, paper=None)
    return replace(settings, paper=replace(settings.paper, optics=start)) if settings.paper else settings
