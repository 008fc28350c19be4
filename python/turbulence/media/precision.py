"""Whether footage survives being written with fewer bits."""

import numpy as np

from turbulence.errors import InputError
from turbulence.media.clip import Clip, Region
from turbulence.media.formats import Output, wants_video
from turbulence.media.reading import spread

_FEWEST_LEVELS = 12  # of the output's, that deeper footage must span
_SAMPLE = 5  # frames
_OVERSHOOT = 0.5  # of white, that noise and sharpening may add


def _extremes(frame: np.ndarray) -> tuple[float, float]:
    """Without hot and dead pixels."""
    import cv2

    plain = cv2.medianBlur(np.ascontiguousarray(frame, np.float32), 3)
    return float(plain.min()), float(plain.max())


def typical_frame(clip: Clip, frames: slice = slice(None), roi: Region | None = None) -> np.ndarray:
    """A frame whose range of values is that of the footage, as a ruined or faded first one's is not."""
    first, indices = clip.first(frames, roi), range(len(clip))[frames]
    if first.dtype == np.uint8:  # fits any output
        return first
    found = [frame for frame in clip.take(spread(indices, _SAMPLE), roi) if frame is not None] or [first]
    return sorted(found, key=lambda frame: np.ptp(_extremes(frame)))[len(found) // 2]


def check_fits_integers(frame: np.ndarray) -> None:
    """Floats become integers with 1 as white, which would turn counts or temperatures into a blank picture."""
    if frame.dtype.kind != "f":
        return
    low, high = np.percentile(frame, [1, 99])
    if low < -0.1 or high > 1.1:  # noise and highlights may stray a little
        raise InputError(
            f"The input's values run from about {low:.4g} to {high:.4g}, and 8 or 16 bits keep only 0 to 1. "
            "Write a .tif, or a folder/ of TIFFs for video, without --bit-depth."
        )


def check_highlights(frame: np.ndarray) -> None:
    """A star or a glint is a few pixels, and may be all that the footage is for."""
    if frame.dtype.kind == "f" and not -_OVERSHOOT <= frame.min() <= frame.max() <= 1 + _OVERSHOOT:
        raise InputError(
            f"The input's values reach from {frame.min():.4g} to {frame.max():.4g}, and 8 or 16 bits keep only 0 to 1. "
            "Write a .tif, or a folder/ of TIFFs for video, without --bit-depth."
        )


def check_levels(output: Output, frame: np.ndarray, bits: int) -> None:
    """Thermal cameras use a few hundred of 65,536 levels, which fewer bits would flatten."""
    is_float = frame.dtype.kind == "f"
    if not is_float and 8 * frame.itemsize <= bits:
        return
    (low, high), white = _extremes(frame), 1 if is_float else np.iinfo(frame.dtype).max
    if 0 < (high - low) / white * 2**bits < _FEWEST_LEVELS:
        video, still = ("a folder", "a .tif") if is_float else ("a .mkv or a folder", "a .png or a .tif")
        raise InputError(
            f"The values run only from {low:.6g} to {high:.6g} of {white}, and the {bits} bits of {output} would "
            f"flatten them. Write {video if wants_video(output) else still}, without --bit-depth."
        )
