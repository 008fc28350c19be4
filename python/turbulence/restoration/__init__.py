"""Frames -> a restoration: survey, split, restore each piece, stitch."""

from turbulence.restoration.still import Restoration, restore_image

__all__ = ["Restoration", "restore_image"]
