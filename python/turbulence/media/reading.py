"""Steps that the readers of all formats share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

import numpy as np

from turbulence.errors import InputError
from turbulence.media.bayer import PATTERNS

_T = TypeVar("_T")
_U = TypeVar("_U")


@dataclass(frozen=True)
class Choices:
    """How to read a file that can be read in more than one way."""

    bayer: str | None = None
    axes: str | None = None
    channel: int | None = None
    single: bool = False  # the file must be one frame

    @classmethod
    def of(cls, bayer: str | None, axes: str | None, channel: int | None) -> Self:
        """From a user's words, in any case."""
        if bayer is not None and (bayer := bayer.upper()) not in (*PATTERNS, "NONE"):
            raise InputError(f"--bayer must be {', '.join(PATTERNS)} or none; got '{bayer}'.")
        if axes is not None and "".join(sorted(axes := axes.upper())) not in ("HW", "HTW", "CHW", "CHTW"):
            raise InputError(
                f"--axes must be H, W and any of T and C, in the array's order, such as HWT; got '{axes}'."
            )
        if channel is not None and channel < 0:
            raise InputError(f"--channel counts from 0; got {channel}.")
        return cls(bayer, axes, channel)


class Damaged(InputError):
    """A frame that can't be decoded. The rest of its clip may be of use."""


def damaged(path: Path) -> Damaged:
    return Damaged(f"{path} is truncated or corrupt.")


@contextmanager
def reading(path: Path, *decoder_errors: type[Exception]) -> Iterator[None]:
    """Turn the system's errors, and those that a decoder raises on bad data, into one line that names the file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist.") from error
    except OSError as error:
        if error.errno is None and decoder_errors:  # a decoder's complaint, not the system's
            raise damaged(path) from error
        raise InputError(f"{path} can't be read: {error.strerror or error}.") from error
    except decoder_errors as error:
        raise damaged(path) from error


def attempt(decode: Callable[[_T], _U], argument: _T) -> _U | Damaged:
    try:
        return decode(argument)
    except Damaged as error:
        return error


def spread(indices: range, count: int) -> list[int]:
    """Up to `count` of them, evenly spaced and clear of the ends.

    >>> spread(range(100), 5)
    [10, 30, 50, 70, 90]
    """
    return sorted({indices[(2 * part + 1) * len(indices) // (2 * count)] for part in range(count) if indices})


def orient(frame: np.ndarray, transpose: bool, flip_x: bool, flip_y: bool) -> np.ndarray:
    """A view of a stored frame, upright: transpose first, then flip."""
    if transpose:
        frame = frame.swapaxes(0, 1)
    return frame[:: -1 if flip_y else 1, :: -1 if flip_x else 1]
