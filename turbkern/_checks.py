"""Argument checks whose errors say what was expected."""

from collections.abc import Sequence

import torch
from torch import Tensor

from turbkern.reference._indexing import working_dtype

FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)


def shape_error(op: str, name: str, expected: str, tensor: Tensor) -> ValueError:
    return ValueError(f"{op}: {name} must be {expected}, got {tuple(tensor.shape)}")


def check_choice(op: str, name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ValueError(f"{op}: {name} must be one of {', '.join(choices)}, got {value!r}")


def check_tensors(op: str, data: dict[str, Tensor | None], coordinates: dict[str, Tensor]) -> None:
    """All share the first one's device and dtype, but coordinates may be more precise than half-precision data."""
    (first_name, first), *_ = data.items()
    assert first is not None
    if first.dtype not in FLOATS:
        raise TypeError(f"{op}: {first_name} must be float32, float64, float16 or bfloat16, got {first.dtype}")
    for name, tensor in (data | coordinates).items():
        if tensor is None:
            continue
        if tensor.device != first.device:
            raise ValueError(f"{op}: {name} must be on {first.device} like {first_name}, got {tensor.device}")
        allowed = (first.dtype, working_dtype(first.dtype)) if name in coordinates else (first.dtype,)
        if tensor.dtype not in allowed:
            expected = " or ".join(map(str, dict.fromkeys(allowed)))
            raise TypeError(f"{op}: {name} must be {expected}, as {first_name} is {first.dtype}, got {tensor.dtype}")
