"""Frames -> a restoration: prepare the frames, estimate the blur, restore the pieces, blend."""

from turbulence.restoration.still import Restoration, restore_image
from turbulence.restoration.video import VideoRestoration, restore_video

__all__ = ["Restoration", "VideoRestoration", "restore_image", "restore_video"]
