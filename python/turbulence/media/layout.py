"""Which axes of an array are its frames, rows, columns and channels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np

from turbulence.errors import InputError
from turbulence.media.formats import check_count, check_size
from turbulence.media.reading import Choices
from turbulence.media.samples import map_array

_MARGIN = 1.35  # of variance, by which (H, W, T) must be the likelier; less refuses more pans and flicker
_ODDEST = 2.7  # the most that shape counts against (T, H, W), so that strips of a clear scene pass


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]
    axes: str  # T, H, W or C for each, or 1 for a spare one of length 1
    channel: int | None  # the one that is read, if the array has any and one was chosen

    @classmethod
    def of(cls, path: Path, shape: tuple[int, ...], choices: Choices, stated: str | None = None) -> Self:
        """By the user's choice, or else what the file states, or else the shape.

        In `stated`, K marks channels that need not be colours, and ? an axis that the file says nothing of.

        >>> [Layout.of(Path(), (1, 9, 3, 40, 60), Choices(), said).axes for said in (None, "??C??")]
        ['1TCHW', '1TCHW']
        """
        long = [axis for axis, length in enumerate(shape) if length > 1]
        if choices.axes and len(choices.axes) == len(shape):
            long = list(range(len(shape)))
        elif len(long) < 2:
            long = list(range(len(shape)))[-2:]
        lengths = [shape[axis] for axis in long]
        named = choices.axes or (_completed([stated[axis] for axis in long]) if stated else _usual(lengths, choices))
        letters = named.replace("K", "C")
        if min(shape, default=0) < 1 or not len(set(letters) - {"?"}) == len(letters) == len(long) > 1:
            fault = f"which --axes {choices.axes} does not fit" if choices.axes else "and not (T, H, W[, 3]) frames"
            raise InputError(
                f"{path} holds an array of shape {shape}, {fault}. "
                "Name each axis with --axes: T for time, H and W for the picture, and C for channels."
            )
        size = dict(zip(letters, lengths, strict=True))
        check_size(path, size["W"], size["H"])
        check_count(path, size.get("T", 1))
        channels = size.get("C", 1)
        if choices.channel is None and ("K" in named or channels not in (1, 3, 4)):
            raise InputError(_which_channel(path, letters, channels))
        channel = choices.channel if "C" in letters else None
        check_channel(path, channel, channels)
        return cls(shape, "".join(letters[long.index(a)] if a in long else "1" for a in range(len(shape))), channel)

    @property
    def count(self) -> int:
        return self.shape[self.axes.index("T")] if "T" in self.axes else 1

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return tuple(1 if axis == "T" else length for axis, length in zip(self.axes, self.shape, strict=True))

    @property
    def frames_apart(self) -> bool:
        """Whether the frames lie one after another, in C order."""
        return self.count == 1 or math.prod(self.shape[: self.axes.index("T")]) == 1

    def missing(self, length: int, dtype: np.dtype, fortran: bool = False) -> int:
        """How many frames are not whole in the first `length` bytes."""
        lacking = max(self.count - max(length, 0) // (math.prod(self.frame_shape) * dtype.itemsize), 0)
        return self.count if lacking and (fortran or not self.frames_apart) else lacking

    def frame(self, index: int) -> tuple[slice, ...]:
        """Where a frame is in the array."""
        return tuple(slice(index, index + 1) if axis == "T" else slice(None) for axis in self.axes)

    def mapped(self, file: BinaryIO, offset: int, dtype: np.dtype, index: int, fortran: bool = False) -> np.ndarray:
        """A frame of an array that lies at `offset` in a file."""
        if fortran or not self.frames_apart:
            return map_array(file, offset, dtype, self.shape, fortran)[self.frame(index)]
        return map_array(file, offset + index * math.prod(self.frame_shape) * dtype.itemsize, dtype, self.frame_shape)

    def picture(self, frame: np.ndarray) -> np.ndarray:
        """A view as (H, W[, 3]), less its alpha."""
        order = [self.axes.index(axis) for axis in "HWC" if axis in self.axes]
        channels = np.atleast_3d(
            np.moveaxis(frame, order, range(len(order))).squeeze(tuple(range(len(order), frame.ndim)))
        )
        is_grey = self.channel is not None or channels.shape[-1] == 1
        return channels[..., self.channel or 0] if is_grey else channels[..., :3]


def check_channel(name: object, channel: int | None, channels: int) -> None:
    if channel is not None and channel >= channels:
        raise InputError(f"{name} has no channel {channel}: it has {channels}, counted from 0.")


def check_time_is_first(path: Path, count: int, frames: Sequence[np.ndarray]) -> None:
    """Refuse a (T, H, W) array that may be (H, W, T), given some frames.

    Footage varies less along time than across the picture. The odder a reading's frames, the plainer that must be.
    """
    height, width = frames[0].shape
    sample = np.stack([frame[:: height // 128 + 1, :: width // 128 + 1] for frame in frames]).astype(np.float64)
    with np.errstate(all="ignore"):
        sample = np.where(np.isfinite(sample), sample, np.median(sample[np.isfinite(sample)].tolist() or 0))
        # Flicker in one reading is a horizon in the other, so it counts unless the shape is clear.
        level = sample - sample.mean((1, 2), keepdims=True) - sample.mean((0, 1), keepdims=True)
        ratios = np.nan_to_num([_variance(each, 0) / _variance(each, 2) for each in (sample, level)])
    odder = min(_oddness(width, height) / _oddness(height, count), _ODDEST)
    if (ratios.min() if odder < 0.5 else ratios.max()) > _MARGIN / odder:
        raise InputError(
            f"{path} could be {count} frames of {width} x {height}, or {width} frames of {height} x {count}. "
            "Give --axes THW for the first, or --axes HWT for the second."
        )


def _variance(sample: np.ndarray, axis: int) -> np.floating:
    return np.mean(sample.var(axis, ddof=sample.shape[axis] > 1))


def _oddness(width: int, height: int) -> float:
    """The factor by which a frame is taller than 4:5, or wider than 16:9."""
    return max(height / width * 4 / 5, width / height * 9 / 16, 1)


def _usual(lengths: list[int], choices: Choices) -> str:
    """No frame is as narrow as four pixels, which tells channels from columns."""
    if len(lengths) > 2 and lengths[-1] in (3, 4):
        return "THWC"[-len(lengths) :]
    if (len(lengths) == 4 or (choices.single and len(lengths) == 3)) and lengths[-3] in (3, 4):
        return "TCHW"[-len(lengths) :]
    return {2: "HW", 3: "THW", 4: "TKHW"}.get(len(lengths), "")


def _completed(stated: list[str]) -> str:
    """The last unknown axes are the picture's. Of any before them, the first is time."""
    for letter in "WH":
        if letter not in stated and "?" in stated:
            stated[len(stated) - 1 - stated[::-1].index("?")] = letter
    for letter in "TK":
        if letter not in stated and "?" in stated:
            stated[stated.index("?")] = letter
    return "".join(stated) if {"H", "W"} <= set(stated) else ""


def _which_channel(path: Path, axes: str, channels: int) -> str:
    ways = [f"--axes {axes.replace('C', 'T')} for frames"] * ("T" not in axes)
    ways += [f"--axes {axes} for RGB"] * (channels == 3)
    found = f"has {channels} channels" if "T" in axes else f"could be {channels} frames, or {channels} channels of one"
    ways += [f"--channel 0 to {channels - 1} for one channel"]
    ways += [f"--axes if the order is not {axes}"] * (channels > 4 and "T" in axes)
    return f"{path} {found}. Give {', or '.join(ways)}."
