"""Restore pictures shot through turbulent air."""

from importlib import import_module
from typing import TYPE_CHECKING

from turbulence.errors import InputError
from turbulence.version import __version__

if TYPE_CHECKING:
    from turbulence import media
    from turbulence.evaluation import evaluate
    from turbulence.restoration import Restoration, VideoRestoration, restore_image, restore_video
    from turbulence.simulation import (
        Camera,
        RandomTurbulence,
        Simulation,
        SimulationSettings,
        simulate,
        simulate_stream,
    )

__all__ = [
    "Camera",
    "InputError",
    "RandomTurbulence",
    "Restoration",
    "Simulation",
    "SimulationSettings",
    "VideoRestoration",
    "__version__",
    "evaluate",
    "media",
    "restore_image",
    "restore_video",
    "simulate",
    "simulate_stream",
]

# These load torch, which takes a second, so the command line's help and its refusals go without them.
_HOMES = dict.fromkeys(("Restoration", "VideoRestoration", "restore_image", "restore_video"), "restoration")
_HOMES |= {"evaluate": "evaluation"}
_HOMES |= dict.fromkeys(
    ("Camera", "RandomTurbulence", "Simulation", "SimulationSettings", "simulate", "simulate_stream"), "simulation"
)


def __getattr__(name: str) -> object:
    if name == "media":
        return import_module("turbulence.media")
    if name not in _HOMES:
        raise AttributeError(f"module 'turbulence' has no attribute {name!r}")
    return getattr(import_module(f"turbulence.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
