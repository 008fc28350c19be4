"""What every kind of footage has in common."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from turbulence.errors import InputError
from turbulence.media.bayer import is_mosaic
from turbulence.media.dead_pixels import are_dead, usual_share
from turbulence.media.formats import check_count
from turbulence.media.layout import check_channel, check_time_is_first
from turbulence.media.playback import Playback
from turbulence.media.reading import Choices, Damaged, spread
from turbulence.media.samples import Samples

Region = tuple[int, int, int, int]  # x, y, width, height
_LOWEST_FRAME = 16  # rows; an array's shorter axis is no picture's


def describe(frame: np.ndarray) -> str:
    """A frame's size and kind, in words.

    >>> describe(np.zeros((480, 640, 3), np.uint16))
    '640 x 480 16-bit RGB'
    """
    depth = frame.dtype.name if frame.dtype.kind == "f" else f"{8 * frame.itemsize}-bit"
    return f"{frame.shape[1]} x {frame.shape[0]} {depth} {'grey' if frame.ndim == 2 else 'RGB'}"


class Clip(ABC):
    """Frames of one size and kind, decoded one at a time, each time that they are asked for.

    `files` are all the files that the clip reads, and `paths` add all that it was opened from, such as their folder.
    `remarks` tell what reading it has skipped or mended so far. A clip that is `cut_short` ends before its header says
    that it does: its last frame is suspect, and only selections that stop before it are read.
    """

    def __init__(self, files: list[Path], count: int, cut_short: bool = False, choices: Choices | None = None) -> None:
        check_count(files[0], count)
        self.files, self.paths, self.remarks = files, list(files), list[str]()
        self._choices = choices or Choices()
        self._dead: dict[Region | None, float] = {}  # the usual share of pixels with no value
        self._lift: int | None = None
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

    def unsigned(self, frames: slice = slice(None), roi: Region | None = None) -> Self:
        """Signed 16-bit counts as uint16, raised so that no chosen one is negative. Other clips are as they were."""
        stored = next((each for each in self._decode(self._indices(frames)) if isinstance(each, Samples)), None)
        if stored is None or stored.array.dtype.str[1:] != "i2" or (stored.scale, stored.zero) != (1, 0):
            return self
        clip, lowest = copy.copy(self), [frame.min() for frame in self.salvage(frames, roi) if frame is not None]
        clip._lift = -int(min([0, *lowest]))
        if clip._lift:
            clip.remarks.append(f"Added {clip._lift} to the signed values, so that none is negative.")
        return clip

    def check_not_mosaic(self, frames: slice = slice(None), roi: Region | None = None) -> None:
        """Refuse a Bayer mosaic that would be taken for a grey picture, unless `bayer` was given."""
        if self._choices.bayer is not None:
            return
        greys = []
        for frame in self.take(spread(self._indices(frames), 3), roi):
            if frame is not None:
                if not _is_grey(frame):
                    return
                greys.append(np.atleast_3d(frame)[..., 0])
        if greys and is_mosaic(np.asarray(np.mean(greys, 0), np.float32)):
            raise InputError(
                f"{self.files[0]} holds a Bayer mosaic, and does not say which. "
                "Give --bayer RGGB, GRBG, GBRG or BGGR, as the camera has it, or --bayer none if it is grey."
            )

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

    def _sample(self, count: int) -> Iterator[Samples]:
        found = self._decode(spread(range(len(self) - self._cut_short), count))
        return (stored for stored in found if isinstance(stored, Samples))

    def _check_time_is_first(self) -> None:
        """For an array that does not name its axes."""
        if self._choices.axes is None and len(self) >= _LOWEST_FRAME:
            frames = [stored.array for stored in self._sample(8) if stored.array.ndim == 2]
            if frames:
                check_time_is_first(self.files[0], len(self), frames)

    def _as_chosen(self, index: int, stored: Samples) -> Samples:
        bayer, channel = self._choices.bayer, self._choices.channel
        if bayer == "NONE":
            stored = replace(stored, mosaic=None)
        elif bayer:
            if not _is_grey(stored.array):
                raise InputError(f"{self.name(index)} is in colour already, so it is no mosaic. Leave out --bayer.")
            stored = replace(stored, array=np.atleast_3d(stored.array)[..., 0], mosaic=bayer)
        if channel is None or stored.picked:
            return stored
        is_rgb = stored.blank().ndim == 3
        check_channel(self.name(index), channel, 3 if is_rgb else 1)
        return replace(stored, channel=channel) if is_rgb else stored

    def _develop(self, stored: Samples, roi: Region | None) -> np.ndarray:
        window = _window(stored.array, roi)
        if (holes := stored.holes(*window)).any():
            if roi not in self._dead:
                self._dead[roi] = usual_share(each.holes(*window) for each in self._sample(5))
            if not are_dead(holes, self._dead[roi]):
                raise Damaged(f"has pixels that are {'NaN or infinite' if stored.undefined is None else 'BLANK'}")
            if (remark := "Filled in the dead pixels, which hold no value.") not in self.remarks:
                self.remarks.append(remark)
        frame = stored.develop(*window)
        return frame if self._lift is None else np.rint(frame + self._lift).clip(0, 65535).astype(np.uint16)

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
            stored = self._as_chosen(index, stored)
            found = describe(stored.blank())
            expected = expected or found
            if found != expected:
                raise InputError(
                    f"{self.name(index)} is {found}, but the frames before it are {expected}. "
                    "Take the odd frames out, or avoid them with --frames."
                )
            try:
                frame: np.ndarray | Damaged = self._develop(stored, roi)
            except Damaged as fault:
                frame = Damaged(f"{self.name(index)} {fault}.")
            yield frame


def _is_grey(frame: np.ndarray) -> bool:
    return frame.ndim == 2 or bool((frame == frame[..., :1]).all())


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
