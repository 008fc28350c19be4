"""Options that several commands take, and the syntax of those that are not a plain number."""

import re
from typing import Annotated, Literal

import typer

from turbulence.errors import InputError

_READING = "An input that can be read in several ways"

Device = Annotated[
    str | None, typer.Option(metavar="D", help="cpu, cuda or cuda:N.", show_default="a GPU if there is one")
]
Frames = Annotated[
    str, typer.Option(metavar="A:B[:STEP]", help="Use frames A to B - 1, counted from 0.", show_default="all")
]
BitDepth = Annotated[Literal[8, 16] | None, typer.Option(help="Bits per sample.", show_default="the input's")]
Bayer = Annotated[
    str | None,
    typer.Option(
        metavar="PATTERN", help="The input's mosaic: RGGB, GRBG, GBRG, BGGR or none.", rich_help_panel=_READING
    ),
]
Axes = Annotated[
    str | None,
    typer.Option(metavar="ORDER", help="The axes of a stack, such as THW, HWT or TCHW.", rich_help_panel=_READING),
]
Channel = Annotated[
    int | None, typer.Option(metavar="N", help="Read one channel, counted from 0.", rich_help_panel=_READING)
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace outputs that exist.")]


def parse_frames(text: str) -> slice:
    """Python's slice syntax, forwards only.

    >>> parse_frames("-20:")
    slice(-20, None, None)
    """
    match = re.fullmatch(r"(-?\d+)?:(-?\d+)?(?::(0*[1-9]\d*)?)?", text)
    if match is None:
        raise InputError(f"--frames must be START:STOP, such as 0:20, with an optional positive :STEP; got '{text}'.")
    return slice(*(None if bound is None else int(bound) for bound in match.groups()))


def parse_roi(text: str) -> tuple[int, int, int, int]:
    """Left, top, width and height.

    >>> parse_roi("0,40,640,480")
    (0, 40, 640, 480)
    """
    try:
        x, y, width, height = map(int, text.split(","))
    except ValueError:
        raise InputError(f"--roi must be X,Y,W,H in whole pixels, such as 0,0,640,480; got '{text}'.") from None
    return x, y, width, height
