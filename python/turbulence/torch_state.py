"""Keeps the caller's global torch settings out of our arithmetic."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch


@contextmanager
def plain_torch() -> Iterator[None]:
    """Full float32, made on the CPU, with no autocast, no inference mode and, until a fit asks, no gradients."""
    dtype, products = torch.get_default_dtype(), torch.backends.cuda.matmul.fp32_precision
    torch.set_default_dtype(torch.float32)
    torch.backends.cuda.matmul.fp32_precision = "ieee"  # filters and fields are matrix products, and TF32 has 11 bits
    try:
        with (
            torch.device("cpu") if torch.get_default_device().type != "cpu" else nullcontext(),
            torch.inference_mode(False),
            torch.no_grad(),
            torch.autocast("cpu", enabled=False),
            torch.autocast("cuda", enabled=False),
        ):
            yield
    finally:
        torch.set_default_dtype(dtype)
        torch.backends.cuda.matmul.fp32_precision = products
