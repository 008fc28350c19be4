"""Files to frames and back.

A frame is a NumPy array, (H, W) grey or (H, W, 3) RGB, of uint8, uint16, float32 or float64.
"""

from turbulence.media.clip import Clip, describe
from turbulence.media.formats import wants_video
from turbulence.media.inputs import Input, open_clip, split_inputs
from turbulence.media.outputs import check_outputs, is_written, remove_drafts, write_whole
from turbulence.media.precision import check_fits_integers, check_highlights, check_levels, typical_frame
from turbulence.media.still_writer import depth_to_write, write_still
from turbulence.media.stills import read_still
from turbulence.media.writers import Writer, open_writer

__all__ = [
    "Clip",
    "Input",
    "Writer",
    "check_fits_integers",
    "check_highlights",
    "check_levels",
    "check_outputs",
    "depth_to_write",
    "describe",
    "is_written",
    "open_clip",
    "open_writer",
    "read_still",
    "remove_drafts",
    "split_inputs",
    "typical_frame",
    "wants_video",
    "write_still",
    "write_whole",
]
