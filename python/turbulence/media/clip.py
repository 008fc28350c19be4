"""What every kind of footage has in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from turbulence.errors import InputError
from turbulence.media.formats import check_count
from turbulence.media.playback import Playback
from turbulence.media.reading import Damaged
from turbulence.media.samples import Samples

Region = tuple[int, int, int, int]  # x, y, width, height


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
        check_count(files[0], count)
        self.files = files
        self._count = count
        self._cut_short = cut_short

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[np.ndarray]:
        return self.select(slice(None))

    def select(self, frames: slice, roi: Region | None = None) -> Iterator[np.ndarray]:
        """The chosen frames, which must be at least one, in order and cut to `roi`. A damaged one is an error."""
        return map(_intact, self._read(self._indices(frames), roi))

    def salvage(self, frames: slice, roi: Region | None = None) -> Iterator[np.ndarray | None]:
        """Like `select`, with None for each damaged frame."""
        return self.take(self._indices(frames), roi)

    def take(self, indices: Sequence[int], roi: Region | None = None) -> Iterator[np.ndarray | None]:
        """The frames at these rising indices, with None for each damaged one."""
        if len(indices):
            self._indices(slice(indices[-1], indices[-1] + 1))
        return (None if isinstance(each, Damaged) else each for each in self._read(indices, roi))

    def first(self, frames: slice = slice(None), roi: Region | None = None) -> np.ndarray:
        """The first of the chosen frames that is not damaged."""
        intact = next((frame for frame in self.salvage(frames, roi) if frame is not None), None)
        return next(self.select(frames, roi)) if intact is None else intact

    def only(self) -> Samples:
        """The stored frame of a clip of one, for a clip of such files to develop."""
        if self._cut_short:
            raise Damaged(f"{self.files[0]} is truncated.")
        (stored,) = self._decode([0])
        if isinstance(stored, Damaged):
            raise stored
        return stored

    def playback(self, frames: slice) -> Playback:
        """How the chosen frames are shown."""
        return Playback()

    def name(self, index: int) -> str:
        """What a message calls a frame."""
        return f"Frame {index} of {self.files[0]}"

    def file_names(self, indices: list[int]) -> list[str] | None:
        """The file of each of these frames, where frames have files of their own."""
        return None

    @abstractmethod
    def _decode(self, indices: Sequence[int]) -> Iterator[Samples | Damaged]:
        """The stored frames at these rising indices."""

    def _indices(self, frames: slice) -> range:
        if frames.step is not None and frames.step < 1:
            raise InputError("Frames can't be read backwards: the step of --frames must be positive.")
        indices = range(len(self))[frames]
        if self._cut_short and indices.stop >= len(self):
            way_out = f" To use what is there, give --frames 0:{len(self) - 1}." if len(self) > 2 else ""
            raise InputError(f"{self.files[0]} is truncated: it ends before its header says it does.{way_out}")
        if not indices:
            raise InputError(f"--frames selects no frame; the input has frames 0:{len(self)}.")
        return indices

    def _read(self, indices: Sequence[int], roi: Region | None) -> Iterator[np.ndarray | Damaged]:
        expected = None
        for index, stored in zip(indices, self._decode(indices), strict=True):
            if isinstance(stored, Damaged):
                yield stored
                continue
            found = describe(stored.blank())
            expected = expected or found
            if found != expected:
                raise InputError(
                    f"{self.name(index)} is {found}, but the frames before it are {expected}. "
                    "Take the odd frames out, or avoid them with --frames."
                )
            try:
                frame: np.ndarray | Damaged = stored.develop(*_window(stored.array, roi))
            except Damaged as fault:
                frame = Damaged(f"{self.name(index)} {fault}.")
            yield frame


def _intact(frame: np.ndarray | Damaged) -> np.ndarray:
    if isinstance(frame, Damaged):
        raise frame
    return frame


def _window(frame: np.ndarray, roi: Region | None) -> tuple[slice, slice]:
    height, width = frame.shape[:2]
    x, y, w, h = roi or (0, 0, width, height)
    if min(x, y) < 0 or min(w, h) < 1 or x + w > width or y + h > height:
        raise InputError(f"the region {x},{y},{w},{h} (X,Y,W,H) reaches outside the {width} x {height} frames")
    return slice(y, y + h), slice(x, x + w)
