"""glibc's allocator and Python's collector, set for a process that lives for one command."""

import atexit
import ctypes
import gc
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from <malloc.h>


def keep_freed_memory() -> None:
    """Otherwise a tile's temporaries go back to the system, and faulting them in again takes a third of the time."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_TRIM_THRESHOLD, 1 << 30)
        for size in 32 << 20, 256 << 20:  # older versions refuse more than the first
            mallopt(_MMAP_THRESHOLD, size)


def collect_less() -> None:
    """Full collections walk all of torch's objects, for 0.1 s while it loads and 0.3 s at exit, and free nothing."""
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(gc.freeze)
