"""Why a frame is left out, and the sentences that say so."""

from collections.abc import Mapping
from itertools import groupby

CORRUPT = "corrupt"
BLANK = "blank"
UNLIKE = "unlike the others"
DARK = "too dark"
BRIGHT = "too bright"
NOISY = "too noisy"
SMEARED = "smeared"
REPEATED = "repeated"
OCCLUDED = "partly hidden"
SOFT = "less sharp than the rest"
_LISTED = 8


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def left_out_remarks(reasons: Mapping[int, str], verb: str = "Left out") -> list[str]:
    """One sentence for each reason, from the frames' numbers.

    >>> left_out_remarks({7: BLANK, 3: REPEATED, 0: BLANK})
    ['Left out 2 frames as blank: 0, 7.', 'Left out 1 frame as repeated: 3.']
    """
    remarks = []
    for reason, group in groupby(sorted(sorted(reasons), key=reasons.__getitem__), reasons.__getitem__):
        numbers = list(map(str, group))
        listed = ", ".join(numbers[:_LISTED]) + (" and more" if len(numbers) > _LISTED else "")
        remarks.append(f"{verb} {counted(len(numbers), 'frame')} as {reason}: {listed}.")
    return remarks
