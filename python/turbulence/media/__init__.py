"""Files to frames and back.

A frame is a NumPy array, (H, W) grey or (H, W, 3) RGB, of uint8, uint16, float32 or float64.
"""

from turbulence.media.clip import Clip, describe
from turbulence.media.inputs import open_clip
from turbulence.media.outputs import check_outputs, write_whole
from turbulence.media.still_writer import depth_to_write, write_still
from turbulence.media.stills import read_still

__all__ = [
    "Clip",
    "check_outputs",
    "depth_to_write",
    "describe",
    "open_clip",
    "read_still",
    "write_still",
    "write_whole",
]
