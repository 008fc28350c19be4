"""The machine's ceilings, and the clock and memory gauge that the benchmarks read."""

import ctypes
import functools
import platform
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

import turbkern
from turbkern import _native

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h
GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """By default glibc unmaps large blocks, and page faults then slow a peer with big temporaries severalfold."""
    if GLIBC:
        GLIBC.mallopt(M_MMAP_MAX, 0)
        GLIBC.mallopt(M_TRIM_THRESHOLD, -1)


def finish(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def seconds(step: Callable[[], object], device: torch.device) -> float:
    start = time.perf_counter()
    step()
    finish(device)
    return time.perf_counter() - start


def _resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def peak_bytes(step: Callable[[], object], device: torch.device) -> int | None:
    """The most memory that a step adds, its results included. On a CPU this counts what C++ allocates too."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        step()
        return torch.cuda.max_memory_allocated(device) - before
    if device.type != "cpu" or not GLIBC:
        return None
    GLIBC.malloc_trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")  # resets this process's peak
    except OSError:
        return None
    before = _resident("VmRSS")
    step()
    return max(_resident("VmHWM") - before, 0)


@dataclass(frozen=True)
class Roofline:
    flops_per_second: float
    bytes_per_second: float

    def least_seconds(self, flops: float, traffic: float) -> float:
        return max(flops / self.flops_per_second, traffic / self.bytes_per_second)


@functools.cache
def roofline(device: torch.device) -> Roofline:
    """Measured: float32 multiply-adds (on a GPU, a matrix product), and a copy too large for any cache."""
    kernels = _native.kernels(turbkern.backends(device)["warp"].name)
    work: Callable[[], object]
    if hasattr(kernels, "burn_flops"):
        work = functools.partial(kernels.burn_flops, 3 * 10**6, _native.launch(device))
        flops = kernels.burn_flops(3 * 10**6, _native.launch(device))
    else:
        matrix = torch.ones((2048 if device.type == "cpu" else 8192,) * 2, device=device)
        work, flops = functools.partial(torch.mm, matrix, matrix), 2 * len(matrix) ** 3
    source, target = torch.ones(2, 2**26, device=device)
    fastest = [min(seconds(step, device) for _ in range(6)) for step in (work, lambda: target.copy_(source))]
    return Roofline(flops / fastest[0], 2 * source.nbytes / fastest[1])


def _device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    return names[0] if names else platform.machine()


@functools.cache
def describe(device: torch.device) -> dict[str, Any]:
    return {
        "device": _device_name(device),
        "threads": torch.get_num_threads(),
        "torch": torch.__version__,
        "compiler": getattr(_native.extension, "compiler", None),
        "gflops": round(roofline(device).flops_per_second / 1e9),
        "gigabytes_per_second": round(roofline(device).bytes_per_second / 1e9),
        "backends": {op: backend.name for op, backend in turbkern.backends(device).items()},
    }
