"""Which implementation runs an op, and why."""

import contextlib
import functools
import importlib
import os
import shutil
import sysconfig
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch

from turbkern import _native

CPU_KERNELS = ("cpu-avx512", "cpu-avx2", "cpu-baseline")
CANDIDATES = {  # best first
    "basis_conv": (*CPU_KERNELS, "cuda", "triton", "reference"),
    "basis_conv_adjoint": (*CPU_KERNELS, "cuda", "triton", "reference"),
    "psf_conv": (*CPU_KERNELS, "cuda", "triton", "reference"),
    "psf_conv_adjoint": (*CPU_KERNELS, "cuda", "triton", "reference"),
    "warp": (*CPU_KERNELS, "cuda", "reference"),
    "splat": (*CPU_KERNELS, "cuda", "reference"),
    "factored_sample": (*CPU_KERNELS, "cuda", "reference"),
    "psd_sample": ("cpu-blas", "triton", "reference"),
    "resample": (*CPU_KERNELS, "cuda", "reference"),
    "warp_sum": (*CPU_KERNELS, "cuda", "reference"),
    "flow_equations": (*CPU_KERNELS, "cuda", "reference"),
    "solve_flow": (*CPU_KERNELS, "cuda", "reference"),
}
NAMES = tuple(dict.fromkeys(name for names in CANDIDATES.values() for name in names))

# For the whole process, not one thread: autograd runs a GPU's backward pass on a thread of its own.
_forced = os.environ.get("TURBKERN_BACKEND") or None


@dataclass(frozen=True)
class Backend:
    """What runs an op on a device. `native` is false for the plain-torch reference."""

    name: str
    native: bool
    reason: str


class FallbackWarning(UserWarning):
    """An op ran on its slow plain-torch reference without being asked to."""


def _device_type(backend: str) -> str:
    return "cpu" if backend.startswith("cpu-") else "cuda"


def _triton_obstacle(device: torch.device) -> str | None:
    try:
        triton = importlib.import_module("triton")
    except ImportError as error:
        return f"Triton can't be imported ({error})"
    if triton.knobs.runtime.interpret:
        return None
    if device.type != "cuda":
        return f"it runs on cuda tensors, not {device.type}, unless TRITON_INTERPRET=1"
    if torch.version.hip or torch.cuda.get_device_capability(device) < (8, 0):
        return "it needs an NVIDIA GPU of compute capability 8.0 or later"
    return _launcher_obstacle()


def _launcher_obstacle() -> str | None:
    """Triton compiles a small Python extension to launch its kernels."""
    if not any(shutil.which(name) for name in ([os.environ["CC"]] if os.environ.get("CC") else ["gcc", "clang"])):
        return "Triton needs a C compiler at run time; install gcc, or name one in CC"
    folders = {sysconfig.get_path("include"), sysconfig.get_path("include", "posix_prefix")}
    if not any(Path(folder, "Python.h").exists() for folder in folders):
        return "Triton needs Python.h at run time; install Python's development headers"
    return None


def _extension_obstacle(backend: str, device: torch.device) -> str | None:
    if _native.extension is None:
        return f"turbkern's extension can't be imported ({_native.import_error}); reinstall to build it"
    kernels = _native.kernels(backend)
    if kernels is None and backend == "cuda":
        return "turbkern was built without CUDA; reinstall it with nvcc 11.8 or later on PATH"
    if kernels is None:
        return "it isn't built for this kind of CPU"
    device_type = kernels.device_type if backend == "cuda" else "cpu"
    if device.type != device_type:
        return f"it runs on {device_type} tensors, not {device.type}"
    if backend == "cuda":
        with _native.current(device):
            obstacle: str | None = kernels.obstacle(torch.cuda.current_device() if device.type == "cuda" else 0)
        return obstacle
    return None if kernels.supported else "this CPU lacks its instructions"


def why_not(op: str, backend: str, device: str | torch.device = "cpu") -> str | None:
    """Why a back end can't run an op on a device, or None if it can.

    >>> why_not("warp", "triton")
    'warp has no triton kernel'
    """
    if op not in CANDIDATES:
        raise ValueError(f"op must be one of {', '.join(CANDIDATES)}, got {op!r}")
    _check_name(backend)
    device = torch.device(device)
    if backend not in CANDIDATES[op]:
        return f"{op} has no {backend} kernel"
    if backend == "reference":
        return None
    if device.type == "cuda" == _device_type(backend) and not torch.cuda.is_available():
        return "torch finds no CUDA device"
    if backend == "cpu-blas":
        return None if device.type == "cpu" else f"it runs on cpu tensors, not {device.type}"
    return _triton_obstacle(device) if backend == "triton" else _extension_obstacle(backend, device)


def _check_name(backend: str) -> None:
    if backend not in NAMES:
        raise ValueError(f"turbkern's back end must be one of {', '.join(NAMES)}, got {backend!r}")


@functools.cache
def _choose(op: str, device: torch.device, forced: str | None) -> Backend:
    if forced is not None:
        _check_name(forced)
    if forced in CANDIDATES[op]:
        if obstacle := why_not(op, forced, device):
            raise RuntimeError(f"{op}: the {forced} back end was asked for, but {obstacle}")
        return Backend(forced, forced != "reference", "asked for by use_backend or TURBKERN_BACKEND")
    obstacles = []
    for name in CANDIDATES[op][:-1]:
        if _device_type(name) == device.type:
            obstacle = why_not(op, name, device)
            if obstacle is None:
                return Backend(name, True, f"the fastest kernel that this {device.type} device can run")
            obstacles.append(obstacle)
    return Backend("reference", False, obstacles[-1] if obstacles else f"there is no kernel for {device.type} tensors")


def select(op: str, device: torch.device) -> str:
    """The back end for one call. Call it inside an op: a warning outside one would break a compiled graph."""
    backend = _choose(op, device, _forced)
    if not backend.native:
        warn_of_fallback(op, backend.reason)
    return backend.name


def warn_of_fallback(op: str, reason: str) -> None:
    if _forced != "reference":
        warnings.warn(f"turbkern.{op} runs on its slow reference: {reason}", FallbackWarning, stacklevel=1)


def backends(device: str | torch.device = "cpu") -> dict[str, Backend]:
    """The back end that each op would use on `device` now.

    >>> backends("meta")["warp"]
    Backend(name='reference', native=False, reason='there is no kernel for meta tensors')
    """
    return {op: _choose(op, torch.device(device), _forced) for op in CANDIDATES}


@contextlib.contextmanager
def use_backend(name: str | None) -> Iterator[None]:
    """Make every op that has this back end use it or raise, in all threads. None restores the automatic choice.

    A backward pass uses the back end that is in force when it runs.

    >>> with use_backend("reference"):
    ...     backends()["warp"].name
    'reference'
    """
    global _forced
    if name is not None:
        _check_name(name)
    previous, _forced = _forced, name
    try:
        yield
    finally:
        _forced = previous
