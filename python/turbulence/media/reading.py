"""Steps that the readers of all formats share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np

from turbulence.errors import InputError

_T = TypeVar("_T")
_U = TypeVar("_U")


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


def orient(frame: np.ndarray, transpose: bool, flip_x: bool, flip_y: bool) -> np.ndarray:
    """A view of a stored frame, upright: transpose first, then flip."""
    if transpose:
        frame = frame.swapaxes(0, 1)
    return frame[:: -1 if flip_y else 1, :: -1 if flip_x else 1]
