"""What every kind of footage has in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from turbulence.errors import InputError
from turbulence.media.formats import MAX_FRAMES


def describe(frame: np.ndarray) -> str:
    """A frame's size and kind, in words.

    >>> describe(np.zeros((480, 640, 3), np.uint16))
    '640 x 480 16-bit RGB'
    """
    depth = frame.dtype.name if frame.dtype.kind == "f" else f"{8 * frame.itemsize}-bit"
    return f"{frame.shape[1]} x {frame.shape[0]} {depth} {'grey' if frame.ndim == 2 else 'RGB'}"


class Clip(ABC):
    """Frames of one size and kind, decoded one at a time, each time that they are asked for.

    `files` are all the files that the clip reads. A clip that is `cut_short` ends before its header says that it does:
    its last frame is suspect, and only selections that stop before it are read.
    """

    def __init__(self, files: list[Path], count: int, cut_short: bool = False) -> None:
        if count > MAX_FRAMES:
            raise InputError(f"{files[0]} begins a clip of more than {MAX_FRAMES:,} frames, the limit. Split it.")
        self.files = files
        self._count = count
        self._cut_short = cut_short

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[np.ndarray]:
        return self.select(slice(None))

    def select(self, frames: slice) -> Iterator[np.ndarray]:
        """The chosen frames, which must be at least one, in order."""
        indices = range(len(self))[frames]
        if self._cut_short and indices.stop >= len(self):
            way_out = f" To use what is there, give --frames 0:{len(self) - 1}." if len(self) > 2 else ""
            raise InputError(f"{self.files[0]} is truncated: it ends before its header says it does.{way_out}")
        if indices.step < 0:
            raise InputError("Frames can't be read backwards: the step of --frames must be positive.")
        if not indices:
            raise InputError(f"--frames selects no frame; the input has frames 0:{len(self)}.")
        return self._read_alike(indices)

    def name(self, index: int) -> str:
        """What a message calls a frame."""
        return f"Frame {index} of {self.files[0]}"

    def file_names(self, indices: list[int]) -> list[str] | None:
        """The file of each of these frames, where frames have files of their own."""
        return None

    @abstractmethod
    def _decode(self, indices: range) -> Iterator[np.ndarray]:
        """The frames at these rising indices."""

    def _read_alike(self, indices: range) -> Iterator[np.ndarray]:
        expected = None
        # Not strict: a video that starts between key frames decodes to fewer frames than it has packets.
        for index, frame in zip(indices, self._decode(indices), strict=False):
            found = describe(frame)
            expected = expected or found
            if found != expected:
                raise InputError(
                    f"{self.name(index)} is {found}, but the frames before it are {expected}. "
                    "Take the odd frames out, or avoid them with --frames."
                )
            yield frame
        if expected is None:
            raise InputError(f"{self.name(indices.start)} can't be decoded, nor any frame after it.")
