"""Frames -> a restoration: survey, split, restore each piece, stitch."""

from turbulence.restoration.still import Restoration, restore_image
from turbulence.restoration.video import VideoRestoration, restore_video

__all__ = ["Restoration", "VideoRestoration", "restore_image", "restore_video"]
