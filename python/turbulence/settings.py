"""Presets: which stages a restoration runs, and with what values."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from turbulence.convrt.paper import FieldSettings
from turbulence.deblur.blur_map import BlurMapSettings
from turbulence.deblur.joint_fit import JointSettings
from turbulence.deblur.turbulence_detection import DetectionSettings
from turbulence.errors import InputError, require_within
from turbulence.fusion.occlusion import OcclusionSettings
from turbulence.fusion.steadying import SteadySettings
from turbulence.media.formats import MAX_SIDE
from turbulence.motion.registration import RegistrationSettings
from turbulence.optics.parameters import MAX_D_OVER_R0
from turbulence.preprocess.frame_selection import SelectionSettings
from turbulence.preprocess.stillness import StillnessSettings
from turbulence.preprocess.working_scale import ScaleSettings
from turbulence.priors import PriorSettings
from turbulence.tiling.tiles import PatchSettings, TileSettings
from turbulence.tiling.windows import WindowSettings
from turbulence.tmfs.paper import PaperSettings

MAX_SHARPEN = 4.0


@dataclass(frozen=True)
class Settings:
    preset: str
    """A name for messages and records. Nothing depends on it."""
    sharpen: float = 1.0
    d_over_r0: float | None = None
    sampling: float | None = None
    seed: int = 0
    stillness: StillnessSettings = field(default_factory=StillnessSettings)
    selection: SelectionSettings = field(default_factory=SelectionSettings)
    scale: ScaleSettings = field(default_factory=ScaleSettings)
    occlusion: OcclusionSettings = field(default_factory=OcclusionSettings)
    patches: PatchSettings = field(default_factory=PatchSettings)
    tiles: TileSettings = field(default_factory=TileSettings)
    windows: WindowSettings = field(default_factory=WindowSettings)
    registration: RegistrationSettings = field(default_factory=RegistrationSettings)
    blur_map: BlurMapSettings = field(default_factory=BlurMapSettings)
    detection: DetectionSettings = field(default_factory=DetectionSettings)
    steady: SteadySettings = field(default_factory=SteadySettings)
    deconvolve: bool = False
    quick: bool = False
    """Whether pictures get one round of deconvolution, and not four."""
    supervised: bool = False
    """Whether the frames are another restorer's. It follows from the call."""
    steady_supervision: bool = True
    """Whether such frames are steadied. ConVRT as published takes them as they are."""
    # A fit with no settings is not run.
    joint: JointSettings | None = None
    """The joint fit, after a still's deconvolution."""
    tmfs: PaperSettings | None = None
    """TMFS's fit, in place of a still's deconvolution."""
    convrt: FieldSettings | None = None
    """ConVRT's fit, after a video's deconvolution."""
    convrt_follows_flow: bool = True
    """Whether that fit is given the optical flow. Without it, as published, fast real motion smears."""


PRESETS = {
    "fast": Settings("fast", deconvolve=True, quick=True),
    "default": Settings("default", deconvolve=True, joint=JointSettings()),
    "paper": Settings(
        "paper",
        selection=SelectionSettings(pool=False),
        scale=ScaleSettings(largest=1),
        tiles=TileSettings(size=320),
        deconvolve=True,  # makes ConVRT's supervision, where none is given
        steady_supervision=False,
        tmfs=PaperSettings(),
        convrt=FieldSettings(),
        convrt_follows_flow=False,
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
    start = replace((base.tmfs or PaperSettings()).optics, **given)  # `Optics` checks the ranges

    settings = replace(base, sharpen=sharpen, d_over_r0=d_over_r0, sampling=sampling, seed=seed)
    if sampling is not None:  # no coarser than one pixel for each lambda/D
        settings = replace(settings, scale=replace(base.scale, largest=min(base.scale.largest, max(sampling, 1))))
    if tile is not None:
        require_within("tile", tile, 2 * settings.tiles.overlap, MAX_SIDE)
        settings = replace(settings, tiles=replace(settings.tiles, size=int(tile)))
    if sharpen == 0:
        return replace(settings, deconvolve=False, joint=None, tmfs=None)
    return replace(settings, tmfs=replace(settings.tmfs, optics=start)) if settings.tmfs else settings


def choose_convrt(
    base: FieldSettings | None,
    steps: int | None,
    switches: Mapping[str, bool | None],
    weights: str | os.PathLike[str] | None,
    positive: str | None,
    negative: str | None,
) -> FieldSettings | None:
    """ConVRT's fit, if the preset has one as its `base` or the options ask for it. An option that is None is unset."""
    fit = base or FieldSettings(priors=PriorSettings(lpips=False, clip=False, depth=False, enhancer=False))
    given: dict[str, Any] = {name: bool(switch) for name, switch in switches.items() if switch is not None}
    prompts = {name: text for name, text in (("positive", positive), ("negative", negative)) if text is not None}
    if prompts and not given.get("clip", fit.priors.clip):
        raise InputError(f"the {' and '.join(prompts)} prompt would go unused: the clip prior is off")
    if base is None and steps is None and not any(given.values()):
        if weights is not None:
            raise InputError("weights would go unused: no prior is on")
        return None
    given |= prompts | ({} if weights is None else {"weights": os.fspath(weights)})
    return replace(fit, steps=fit.steps if steps is None else steps, priors=replace(fit.priors, **given))


def for_still(settings: Settings, keep: float | None) -> Settings:
    """The settings as they run on a still."""
    settings = replace(settings, selection=replace(settings.selection, keep=keep), supervised=False, convrt=None)
    return replace(settings, deconvolve=False, joint=None) if settings.tmfs else settings


def for_video(settings: Settings, convrt: FieldSettings | None, supervised: bool) -> Settings:
    """The settings as they run on video."""
    settings = replace(settings, supervised=supervised, joint=None, tmfs=None, convrt=convrt)
    if not supervised:
        return settings
    for name, unset in ("sharpen", 1), ("d_over_r0", None), ("sampling", None):
        if getattr(settings, name) != unset:
            raise InputError(f"{name} would go unused: with supervision, no blur is taken out")
    return replace(settings, deconvolve=False)
