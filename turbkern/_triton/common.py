"""What the Triton kernels share.

A loop's bounds are compile-time constants, or it is a `while`: Triton 3.6's interpreter can't run any other `range`.
"""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from turbkern import _native


def launch(kernel: Any, programs: int, first: Tensor, *args: Any, **constants: Any) -> None:
    """Run a kernel on a one-dimensional grid, the only axis that can be long, on its first tensor's device."""
    with _native.current(first.device):
        kernel[(programs,)](first, *args, **constants)


def block_size(size: int, most: int) -> int:
    """The side of a matrix product's block: a power of two, from 16 to `most`."""
    return int(min(max(triton.next_power_of_2(size), 16), most))


@triton.jit
def add_product(total: tl.tensor, left: tl.tensor, right: tl.tensor) -> tl.tensor:
    """total + left @ right on tensor cores. Three TF32 products keep nearly all of float32's precision."""
    if total.dtype == tl.float64:
        total = tl.dot(left, right, total, input_precision="ieee", out_dtype=tl.float64)
    else:
        total = tl.dot(left, right, total, input_precision="tf32x3")
    return total


@triton.jit
def split(index: tl.tensor, size: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    return index // size, index % size
