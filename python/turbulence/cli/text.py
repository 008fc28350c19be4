"""Lines for the user. They are printed as plain text, so that no file name is taken for markup or a control code."""

import sys
from collections.abc import Sequence
from typing import TextIO


def say(line: str = "") -> None:
    _print(line, sys.stdout)


def complain(line: str) -> None:
    _print(f"turbulence: {line}", sys.stderr)


def say_wrote(outputs: Sequence[object]) -> None:
    """
    >>> say_wrote(["a.mp4", "a.json", "a.html"])
    Wrote a.mp4, a.json and a.html.
    """
    *others, last = map(str, outputs)
    say(f"Wrote {', '.join(others)} and {last}." if others else f"Wrote {last}.")


def say_table(rows: list[list[str]]) -> None:
    """Indented, left-aligned columns.

    >>> say_table([["warp", "native"], ["basis_conv", "reference"]])
      warp        native
      basis_conv  reference
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        say("".join(f"  {cell:{width}}" for cell, width in zip(row, widths, strict=True)).rstrip())


def _print(line: str, stream: TextIO) -> None:
    visible = "".join(character if character.isprintable() else ascii(character)[1:-1] for character in line)
    encoding = stream.encoding or "utf-8"
    print(visible.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
