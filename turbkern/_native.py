"""The compiled extension, and how tensors are described to it."""

import contextlib
import importlib
from typing import Any

import torch  # Before the extension, so that the two share one OpenMP runtime.
from torch import Tensor

from turbkern import _sources

# In the order of the enums in csrc/api.h.
DTYPES = (torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.int64)
PADDING_MODES = ("reflection", "border", "zeros")
MODES = ("bicubic", "catmull_rom", "bilinear", "nearest", "lanczos")

extension: Any = None
import_error = ""
try:
    extension = importlib.import_module("turbkern._C")
except ImportError as error:
    import_error = str(error)
else:
    _sources.require_built(extension)


def kernels(backend: str) -> Any:
    """A back end's part of the extension, or None if it wasn't built."""
    return getattr(extension, backend.removeprefix("cpu-"), None)


def current(device: torch.device) -> contextlib.AbstractContextManager[Any]:
    """Makes a GPU the current one."""
    return torch.cuda.device(device) if device.type == "cuda" else contextlib.nullcontext()


def launch(device: torch.device) -> Any:
    """torch's current thread count and stream."""
    if device.type == "cuda":
        return extension.Launch(1, device.index, torch.cuda.current_stream(device).cuda_stream)
    return extension.Launch(torch.get_num_threads(), 0, 0)


def in_rows(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """In that dtype, and with contiguous rows."""
    tensor = tensor.to(dtype)
    return tensor if tensor.stride(-1) == 1 else tensor.contiguous()


def call(backend: str, kernel: str, *options: float, **tensors: Tensor | None) -> None:
    """Run a kernel. No tensor may be empty, and the first must be given."""
    views = {
        name: None if tensor is None else (tensor.data_ptr(), DTYPES.index(tensor.dtype), tensor.shape, tensor.stride())
        for name, tensor in tensors.items()
    }
    first = next(iter(tensors.values()))
    assert first is not None
    with current(first.device):
        getattr(kernels(backend), kernel)(launch(first.device), *options, **views)
