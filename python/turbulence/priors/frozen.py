"""What the pretrained networks share: they are frozen, and they take RGB in their own precision."""

import functools
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def fastest_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies in it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if native else torch.float32


class Frozen:
    def __init__(self, network: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
        # Cast once: autocast would cast frozen weights again at every call.
        self._network = network.requires_grad_(False).eval().to(device, dtype)
        self._network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._dtype = dtype

    def _as_input(self, pictures: Tensor) -> Tensor:
        """(N, 1 or 3, H, W) as the network's RGB."""
        return pictures.expand(-1, 3, -1, -1).to(self._dtype).contiguous(memory_format=torch.channels_last)


@functools.lru_cache(16)
def _resizer(length: int, new_length: int, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        identity = torch.eye(length)[None, None]
        return F.interpolate(identity, (new_length, length), mode="bicubic", antialias=True)[0, 0].to(device)


def resize(pictures: Tensor, size: Sequence[int]) -> Tensor:
    """Bicubic and antialiased, by matrix products: torch's own has no repeatable gradient on a GPU."""
    rows, columns = (_resizer(*lengths, pictures.device) for lengths in zip(pictures.shape[-2:], size, strict=True))
    return rows @ pictures @ columns.T
