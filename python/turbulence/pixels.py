"""Between the caller's arrays and the float (C, H, W) tensors, with 1 as white, that everything else works on."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from turbulence.errors import InputError

Pictures = NDArray[Any] | Tensor
_DEPTHS = {8: torch.uint8, 16: torch.uint16}


def as_tensor(picture: Pictures) -> Tensor:
    """NumPy (H, W[, C]) or torch (C, H, W) -> a (C, H, W) tensor of the same type of number."""
    if isinstance(picture, np.ndarray) and picture.ndim in (2, 3) and picture.dtype.kind in "uif":
        native = np.array(np.atleast_3d(picture).transpose(2, 0, 1), picture.dtype.newbyteorder("="), order="C")
        tensor = torch.from_numpy(native)
    elif isinstance(picture, Tensor) and picture.ndim == 3:
        tensor = picture.detach().clone()
    else:
        found = (
            f"{picture.dtype} {tuple(picture.shape)}"
            if isinstance(picture, np.ndarray | Tensor)
            else type(picture).__name__
        )
        raise InputError(f"a picture must be numbers as NumPy (H, W[, C]) or torch (C, H, W), got {found}")
    if len(tensor) not in (1, 3):
        layout = "(C, H, W)" if isinstance(picture, Tensor) else "(H, W, C)"
        raise InputError(f"a picture must be grey or RGB, as {layout} with C of 1 or 3, got {tuple(picture.shape)}")
    if not (tensor.is_floating_point() or tensor.dtype in _DEPTHS.values()):
        raise InputError(f"a picture must be uint8, uint16 or float, got {picture.dtype}")
    return tensor


def is_one_picture(source: object) -> bool:
    """Rather than frames. NumPy with three axes is one if the last is at most 4 long: RGBA is refused, not misread."""
    if isinstance(source, np.ndarray):
        return source.ndim < 3 or (source.ndim == 3 and source.shape[-1] <= 4)
    return isinstance(source, Tensor) and source.ndim < 4


def require_bit_depth(bits: int | None) -> None:
    if bits not in (None, *_DEPTHS):
        raise InputError(f"bit depth must be 8 or 16, got {bits}")


def white(dtype: torch.dtype) -> int:
    return 1 if dtype.is_floating_point else torch.iinfo(dtype).max


def as_float(pictures: Tensor) -> Tensor:
    return pictures.float() / white(pictures.dtype)


@dataclass(frozen=True)
class Kind:
    """How pictures came in, so that results go out the same way."""

    dtype: torch.dtype
    device: torch.device | None  # None for NumPy
    channel_axis: bool

    @classmethod
    def of(cls, picture: Pictures) -> Self:
        return cls(as_tensor(picture).dtype, picture.device if isinstance(picture, Tensor) else None, picture.ndim == 3)

    def with_depth(self, bits: int | None) -> Self:
        return self if bits is None else replace(self, dtype=_DEPTHS[bits])

    def export(self, pictures: Tensor) -> Pictures:
        """Float (..., C, H, W) -> this kind. Integers are rounded and clipped; floats are neither."""
        if not self.dtype.is_floating_point:
            pictures = (pictures.clamp(0, 1) * white(self.dtype)).round()
        if self.device is not None:
            return pictures.to(self.device, self.dtype)
        pictures = pictures.movedim(-3, -1) if self.channel_axis else pictures.squeeze(-3)
        return pictures.contiguous().to("cpu", self.dtype).numpy()


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device, once it has proved usable, or else an NVIDIA GPU where there is one."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        probe = torch.zeros(1, device=name)
        probe.item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"device {str(name)!r} can't be used: {str(error).splitlines()[0][:120]}") from None
    return probe.device
