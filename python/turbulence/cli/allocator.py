"""glibc's allocator, set for a process that frees and allocates large tensors all the time."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from <malloc.h>


def keep_freed_memory() -> None:
    """Otherwise a tile's temporaries go back to the system, and faulting them in again takes a third of the time."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_TRIM_THRESHOLD, 1 << 30)
        for size in 32 << 20, 256 << 20:  # older versions refuse more than the first
            mallopt(_MMAP_THRESHOLD, size)
