"""Presets: which stages a restoration runs, and with what values."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from turbulence.convrt.paper import FieldSettings
from turbulence.deblur.joint_fit import JointSettings
from turbulence.deblur.turbulence_detection import DetectionSettings
from turbulence.errors import InputError, require_within
from turbulence.fusion.steadying import SteadySettings
from turbulence.media.formats import MAX_SIDE
from turbulence.motion.registration import RegistrationSettings
from turbulence.optics.parameters import MAX_D_OVER_R0
from turbulence.preprocess.frame_selection import SelectionSettings
from turbulence.priors import PriorSettings
from turbulence.tiling.tiles import TileSettings
from turbulence.tiling.windows import WindowSettings
from turbulence.tmfs.paper import PaperSettings

MAX_SHARPEN = 4.0


@dataclass(frozen=True)
class Settings:
    preset: str
    sharpen: float = 1.0
    d_over_r0: float | None = None
    sampling: float | None = None
    seed: int = 0
    selection: SelectionSettings = field(default_factory=SelectionSettings)
    tiles: TileSettings = field(default_factory=TileSettings)
    windows: WindowSettings = field(default_factory=WindowSettings)
    registration: RegistrationSettings = field(default_factory=RegistrationSettings)
    detection: DetectionSettings = field(default_factory=DetectionSettings)
    steady: SteadySettings = field(default_factory=SteadySettings)
    deconvolve: bool = False
    quick: bool = False
    """Whether a video's frames get one round of deconvolution, and not four."""
    supervised: bool = False
    """Whether the frames are another restorer's."""
    # A fit with no settings is not run.
    joint: JointSettings | None = None
    paper: PaperSettings | None = None
    fields: FieldSettings | None = None


PRESETS = {
    "fast": Settings("fast", deconvolve=True, quick=True),
    "default": Settings("default", deconvolve=True, joint=JointSettings()),
    "paper": Settings(
        "paper", selection=SelectionSettings(pool=False), tiles=TileSettings(size=320), paper=PaperSettings()
    ),
}


def choose_settings(
    preset: str | Settings,
    sharpen: float,
    d_over_r0: float | None,
    sampling: float | None,
    seed: int,
    tile: int | None = None,
) -> Settings:
    """A preset with the caller's options, once they are checked."""
    base = preset if isinstance(preset, Settings) else PRESETS.get(preset)
    if base is None:
        raise InputError(f"preset must be one of {', '.join(PRESETS)}, got {preset!r}")
    require_within("sharpen", sharpen, 0, MAX_SHARPEN)
    require_within("seed", seed, 0, 2**63)
    require_within("D/r0", d_over_r0 or 0, 0, MAX_D_OVER_R0)
    given = {name: value for name, value in (("d_over_r0", d_over_r0), ("sampling", sampling)) if value is not None}
    start = replace((base.paper or PaperSettings()).optics, **given)  # `Optics` checks the ranges

    settings = replace(base, sharpen=sharpen, d_over_r0=d_over_r0, sampling=sampling, seed=seed)
    if tile is not None:
        require_within("tile", tile, 2 * settings.tiles.overlap, MAX_SIDE)
        settings = replace(settings, tiles=replace(settings.tiles, size=int(tile)))
    if sharpen == 0:
        return replace(settings, deconvolve=False, joint=None, paper=None)
    return replace(settings, paper=replace(settings.paper, optics=start)) if settings.paper else settings


def choose_fields(
    preset: str,
    steps: int | None,
    switches: Mapping[str, bool | None],
    weights: str | os.PathLike[str] | None,
    positive: str | None,
    negative: str | None,
) -> FieldSettings | None:
    """ConVRT's fit, if it is asked for. A prior whose switch is None is on in "paper" alone."""
    on = {name: preset == "paper" if switch is None else bool(switch) for name, switch in switches.items()}
    prompts = {name: text for name, text in (("positive", positive), ("negative", negative)) if text is not None}
    if prompts and not on["clip"]:
        raise InputError(f"the {' and '.join(prompts)} prompt would go unused: the clip prior is off")
    if not (preset == "paper" or steps is not None or any(on.values())):
        if weights is not None:
            raise InputError("weights would go unused: no prior is on")
        return None
    folder = None if weights is None else os.fspath(weights)
    priors = PriorSettings(on["lpips"], on["clip"], on["depth"], on["enhancer"], folder, **prompts)
    return FieldSettings(FieldSettings.steps if steps is None else steps, priors=priors)


def for_video(settings: Settings, fields: FieldSettings | None, supervised: bool) -> Settings:
    """A preset's settings for video, where "paper" is ConVRT, supervised by the default's result."""
    if settings.preset == "paper":
        options = settings.sharpen, settings.d_over_r0, settings.sampling, settings.seed
        settings = replace(choose_settings("default", *options), preset="paper", tiles=settings.tiles)
    if not supervised:
        return replace(settings, fields=fields)
    for name, unset in ("sharpen", 1), ("d_over_r0", None), ("sampling", None):
        if getattr(settings, name) != unset:
            raise InputError(f"{name} would go unused: with supervision, no blur is taken out")
    return replace(settings, fields=fields, supervised=True, deconvolve=False)
