"""Separable filters that may change a picture's size."""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from turbkern import _native, reference
from turbkern._checks import check_choice, check_tensors, shape_error
from turbkern._library import Op
from turbkern.reference._indexing import working_dtype
from turbkern.reference._resample import REACH, profile, total


def resample(
    image: Tensor, size: Sequence[int], step: float = 1, kernel: str = "hat", width: float = 1, normalize: bool = True
) -> Tensor:
    """A weighted sum around every `step`-th pixel: out(i, j) = sum_yx k(y - i step) k(x - j step) image(y, x).

    Args:
        image: (..., H, W).
        size: the result's (h, w).
        step: the image's pixels for each of the result's. The first pixels of the two coincide.
        kernel: `hat`, where k(d) = max(1 - |d| / width, 0), or `gaussian`, where k(d) = exp(-d² / 2 width²) within
            4 widths.
        width: in the image's pixels.
        normalize: divide by the weights of the pixels that exist, which gives their mean.

    Returns:
        (..., h, w). It is 0 where the kernel reaches no pixel.

    >>> resample(torch.tensor([[0.0, 4.0]]), (1, 5), step=1 / 4)
    tensor([[0., 1., 2., 3., 4.]])
    """
    return _op(image, size, step, kernel, width, normalize)


def _check(image: Tensor, size: Sequence[int], step: float, kernel: str, width: float, _: bool) -> Sequence[int]:
    check_choice("resample", "kernel", kernel, tuple(REACH))
    check_tensors("resample", {"image": image}, {})
    if image.ndim < 2:
        raise shape_error("resample", "image", "(..., H, W)", image)
    if len(size) != 2 or size[0] < 0 or size[1] < 0:
        raise ValueError(f"resample: size must be (h, w), got {tuple(size)}")
    if not (0 < step < math.inf and 0 < width < math.inf):
        raise ValueError(f"resample: step and width must be positive and finite, got {step} and {width}")
    return *image.shape[:-2], *size


def _windows(centres: Tensor, reach: float, length: int) -> Tensor:
    """For each centre, as few consecutive places on an axis as hold all those within reach of any."""
    first, end = (centres - reach).floor().add(1).clamp(0, length), (centres + reach).ceil().clamp(0, length)
    count = max(int((end - first).max()), 1)
    return first.clamp(max=length - count)[:, None] + torch.arange(count)


@functools.lru_cache(256)
def _band(
    count: int,
    length: int,
    step: float,
    kernel: str,
    width: float,
    normalize: bool,
    transposed: bool,
    dtype: torch.dtype,
    device: torch.device,
) -> tuple[Tensor, Tensor]:
    """Of the (count, length) matrix or its transpose, each row's first column and its weights from there on."""
    with torch.device("cpu"):
        reach, centres = REACH[kernel] * width, torch.arange(count, dtype=torch.float64) * step
        places = _windows(centres, reach, length)
        weights = profile((places - centres[:, None]) / width, kernel)
        divisor = total(weights) if normalize else torch.ones(count, 1)
        if transposed:
            pixels = torch.arange(length, dtype=torch.float64)
            places = _windows(pixels / step, reach / step, count)
            weights, divisor = profile((pixels[:, None] - places * step) / width, kernel), divisor[places.long(), 0]
    return places[:, 0].long().to(device), (weights / divisor).to(device, dtype)


def _filter(backend: str, image: Tensor, size: Sequence[int], transposed: bool, *options: object) -> Tensor:
    leading, dtype = image.shape[:-2], working_dtype(image.dtype)
    image = _native.in_rows(image if image.ndim == 4 else image.reshape(-1, 1, *image.shape[-2:]), dtype)
    (first_row, row_weights), (first_column, column_weights) = (
        _band(*((given, wanted) if transposed else (wanted, given)), *options, transposed, dtype, image.device)
        for wanted, given in zip(size, image.shape[2:], strict=True)
    )
    out = image.new_empty(*image.shape[:2], *size)
    _native.call(
        backend,
        "resample",
        image=image,
        first_row=first_row,
        row_weights=row_weights,
        first_column=first_column,
        column_weights=column_weights,
        out=out,
        halfway=image.new_empty(*out.shape[:3], image.shape[3]) if backend == "cuda" else None,
    )
    return out.view(*leading, *size)


def _forward(backend: str, image: Tensor, size: Sequence[int], *options: object) -> Tensor:
    return _filter(backend, image, size, False, *options)


def _backward(
    backend: str, needs: Sequence[bool], grad: Tensor, image: Tensor, size: Sequence[int], *options: object
) -> Sequence[Tensor | None]:
    return [_filter(backend, grad, image.shape[-2:], True, *options) if needs[0] else None]


_op = Op(
    "resample",
    ["Tensor image"],
    ["SymInt[] size", "float step", "str kernel", "float width", "bool normalize"],
    _check,
    reference.resample,
    _forward,
    _backward,
).register()
