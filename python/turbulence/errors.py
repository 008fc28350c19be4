"""The one error that bad input raises."""

import math
from collections.abc import Sequence

_LISTED = 8


class InputError(ValueError):
    """Frames, a file or a setting that can't be used. The message is one line that names the cause."""


def require_within(name: str, value: float, low: float, high: float = math.inf) -> None:
    """Refuse a setting that is not a finite number from `low` to `high`."""
    if not (low <= value <= high and value != math.inf):
        allowed = f"from {low:g} to {high:g}" if math.isfinite(high) else f"at least {low:g}"
        raise InputError(f"{name} must be {allowed}, got {value}")


def listed(things: Sequence[object]) -> str:
    """For a message, which a long list would swamp.

    >>> listed("ab"), listed(range(20))
    ('a, b', '0, 1, 2, 3, 4, 5, 6, 7 and 12 more')
    """
    return ", ".join(map(str, things[:_LISTED])) + f" and {len(things) - _LISTED} more" * (len(things) > _LISTED)
