"""The `turbulence` command.

Commands import torch, and whatever else is slow to load, only once their arguments have been checked.
"""

import os
import sys
from collections.abc import Sequence

from turbulence.cli.allocator import collect_less
from turbulence.cli.failures import INTERRUPTED, explain
from turbulence.cli.text import complain


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Whatever goes wrong is one line on stderr."""
    collect_less()
    try:
        from turbulence.cli.app import app  # here, so that an early Ctrl-C is caught too

        status = app(arguments, prog_name="turbulence", standalone_mode=False) or 0
    except KeyboardInterrupt:
        status = INTERRUPTED
    except Exception as error:
        if os.environ.get("TURBULENCE_DEBUG"):
            raise
        message, status = explain(error, command=next(iter(arguments or sys.argv[1:]), ""))
        complain(message)
    if status == INTERRUPTED:  # typer itself turns Ctrl-C during a command into this status
        complain("Interrupted.")
    return status
