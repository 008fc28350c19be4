"""Padding and interpolation by explicit indices, which is exact, deterministic and safe at any size."""

from collections.abc import Sequence

import torch
from torch import Tensor


def working_dtype(dtype: torch.dtype) -> torch.dtype:
    """The type of coordinates and sums: never below float32."""
    return torch.promote_types(dtype, torch.float32)


def share_frames(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Broadcast a batch of one to the other's size."""
    if first.ndim < 4 or second.ndim < 4 or first.shape[0] == second.shape[0]:
        return first, second
    if first.shape[0] == 1:
        return first.expand(second.shape[0], *first.shape[1:]), second
    return first, second.expand(first.shape[0], *second.shape[1:]) if second.shape[0] == 1 else second


def source_index(index: Tensor, size: int, padding_mode: str) -> Tensor:
    """The pixel that each position on a padded axis shows. With `zeros`, mask the result by `is_inside`."""
    if padding_mode == "reflection" and size > 1:
        return size - 1 - (index % (2 * size - 2) - (size - 1)).abs()
    return index.clamp(0, size - 1)


def is_inside(index: Tensor, size: int) -> Tensor:
    return (index >= 0) & (index < size)


def _padded_sources(size: int, radius: int, padding_mode: str, device: torch.device) -> Tensor:
    return source_index(torch.arange(-radius, size + radius, device=device), size, padding_mode)


def pad(image: Tensor, radius: int, padding_mode: str, dims: Sequence[int] = (-2, -1)) -> Tensor:
    """Extend the last two axes, or one of them, by `radius` each way, however narrow they are."""
    if padding_mode == "zeros":
        return torch.nn.functional.pad(image, [radius * (dim in dims) for dim in (-1, -1, -2, -2)])
    for dim in dims:
        image = image.index_select(dim, _padded_sources(image.shape[dim], radius, padding_mode, image.device))
    return image


def fold(padded: Tensor, radius: int, padding_mode: str) -> Tensor:
    """The transpose of `pad`."""
    for dim in (-2, -1):
        inner = padded.narrow(dim, radius, padded.shape[dim] - 2 * radius)
        sources = _padded_sources(inner.shape[dim], radius, padding_mode, padded.device)
        padded = inner if padding_mode == "zeros" else torch.zeros_like(inner).index_add(dim, sources, padded)
    return padded


def node_count(size: Sequence[int], spacing: int) -> tuple[int, int]:
    """Rows and columns of the nodes that cover an image of `size`, the first on its first pixel.

    >>> node_count((243, 301), 16)
    (17, 20)
    """
    height, width = size
    return (height + spacing - 2) // spacing + 1, (width + spacing - 2) // spacing + 1


def upsample(nodes: Tensor, height: int, width: int, spacing: int) -> Tensor:
    """Bilinear values at every pixel, from nodes that lie `spacing` pixels apart."""
    if spacing == 1:
        return nodes
    for dim, size in ((-2, height), (-1, width)):
        pixel = torch.arange(size, device=nodes.device)
        before = pixel // spacing
        after = (before + 1).clamp(max=nodes.shape[dim] - 1)
        fraction = (pixel % spacing).to(nodes.dtype) / spacing
        fraction = fraction[:, None] if dim == -2 else fraction
        nodes = torch.lerp(nodes.index_select(dim, before), nodes.index_select(dim, after), fraction)
    return nodes
