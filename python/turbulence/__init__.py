"""Restore pictures shot through turbulent air."""

from importlib import import_module
from typing import TYPE_CHECKING

from turbulence.errors import InputError

if TYPE_CHECKING:
    from turbulence.restoration import Restoration, restore_image
    from turbulence.simulation import simulate

__version__ = "0.1.0"
__all__ = ["InputError", "Restoration", "__version__", "restore_image", "simulate"]

# These load torch, which takes a second, so the command line's help and its refusals go without them.
_HOMES = {"Restoration": "restoration", "restore_image": "restoration", "simulate": "simulation"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'turbulence' has no attribute {name!r}")
    return getattr(import_module(f"turbulence.{_HOMES[name]}"), name)
