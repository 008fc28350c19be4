"""Exit statuses, and the line that goes with each failure."""

import errno

from turbulence.errors import InputError

FAILED = 1
BAD_INPUT = 2
OUT_OF_MEMORY = 3
INTERRUPTED = 130

# torch, on a CPU and on a GPU, and OpenCV say so in these words; none of them raises MemoryError.
_OUT_OF_MEMORY_PHRASES = ("can't allocate memory", "out of memory", "insufficient memory", "bad_alloc")
_LESS_MEMORY = {
    "restore": "Give a smaller --tile, restore a part with --roi",
    "simulate": "Shrink the pictures",
    "evaluate": "Score fewer results at once",
}


def explain(error: Exception, command: str) -> tuple[str, int]:
    """What to tell the user, and the exit status."""
    from typer import TyperException

    if isinstance(error, InputError):
        return str(error), BAD_INPUT
    if isinstance(error, TyperException):
        return " ".join(error.format_message().split()), BAD_INPUT
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        place = error.filename or "a temporary file (TMPDIR sets where)"
        return f"There is no space left for {place}. Free some, and run the same command again.", BAD_INPUT
    if isinstance(error, MemoryError) or any(phrase in str(error).lower() for phrase in _OUT_OF_MEMORY_PHRASES):
        return f"Out of memory. {_LESS_MEMORY.get(command, 'Free some')}, or use another --device.", OUT_OF_MEMORY
    first_line = str(error).strip().partition("\n")[0]
    return f"Unexpected {type(error).__name__}: {first_line} (TURBULENCE_DEBUG=1 shows the traceback).", FAILED
