"""The ops that read a grid between its nodes."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from turbkern.reference._indexing import is_inside, pad, share_frames, source_index, working_dtype

CUBIC_SLOPE = {"bicubic": -0.75, "catmull_rom": -0.5}  # Keys' parameter a
FARTHEST = 2.0**62  # pixels; longer flows saturate, so that an index fits in int64
LOBES = 6


def _locate(pixel: Tensor, shift: Tensor) -> tuple[Tensor, Tensor]:
    """The floor and fraction of pixel + shift. The pixel is added as an integer, so it costs the shift no precision."""
    shift = shift.clamp(-FARTHEST, FARTHEST)
    whole = shift.detach().floor()
    return pixel + whole.long(), shift - whole


def _double_rows(image: Tensor, margin: int, padding_mode: str) -> Tensor:
    """Lanczos interpolation at every half pixel of the last axis, out to `margin` pixels beyond the image."""
    distance = torch.arange(2 * LOBES, dtype=image.dtype, device=image.device) - (LOBES - 0.5)
    weights = torch.sinc(distance) * torch.sinc(distance / LOBES)
    image = pad(image, margin + LOBES, padding_mode, dims=[-1])
    length = image.shape[-1] - 2 * LOBES
    half = sum(weight * image[..., i : i + length] for i, weight in enumerate(weights / weights.sum(), 1))
    return torch.stack([image[..., LOBES:-LOBES], torch.as_tensor(half)], -1).flatten(-2)[..., :-1]


def _margin(padding_mode: str) -> int:
    """Beyond so many pixels, the doubled image pads as the image does."""
    return 0 if padding_mode == "reflection" else LOBES


def _on_doubled_grid(index: Tensor, t: Tensor, size: int, margin: int) -> tuple[Tensor, Tensor]:
    """The same place in the result of `_double_rows`. A far index is first brought near, so that it can't overflow."""
    index = index.clamp(-2 * margin, size + 2 * margin) + margin if margin else index % max(2 * size - 2, 1)
    late = t >= 0.5
    return 2 * index + late, 2 * t - late.to(t.dtype)


def _taps(index: Tensor, t: Tensor, mode: str) -> list[tuple[Tensor, Tensor]]:
    """Indices and weights along one axis."""
    if mode == "nearest":
        rounds_up = (t > 0.5) | ((t == 0.5) & (index % 2 == 1))
        return [(index + rounds_up, 1 + 0 * t)]
    if mode == "bilinear":
        return [(index, 1 - t), (index + 1, t)]
    a = CUBIC_SLOPE[mode]

    def near(d: Tensor) -> Tensor:
        return ((a + 2) * d - (a + 3)) * d * d + 1

    def far(d: Tensor) -> Tensor:
        return a * (d - 1) * (d - 2) ** 2

    return [(index - 1, far(1 + t)), (index, near(t)), (index + 1, near(1 - t)), (index + 2, far(2 - t))]


def points_nowhere(flow: Tensor, padding_mode: str) -> Tensor:
    """The mask (N, 1, H, W) of the pixels that show no place in the image."""
    return (~flow.isfinite() if padding_mode == "reflection" else flow.isnan()).any(dim=1, keepdim=True)


def _grid_size(size: Sequence[int], mode: str, padding_mode: str) -> list[int]:
    """Of the grid that a mode's taps read."""
    return [2 * (side + 2 * _margin(padding_mode)) - 1 if mode == "lanczos" else side for side in size]


def _reads(flow: Tensor, size: Sequence[int], mode: str, padding_mode: str) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Each tap's place (N, 1, H * W) on the flattened grid, its weight (N, 1, H, W), and where it reads a zero."""
    dx, dy = flow.masked_fill(points_nowhere(flow, padding_mode), 0).split(1, dim=1)
    down = _locate(torch.arange(flow.shape[2], device=flow.device)[:, None], dy)
    across = _locate(torch.arange(flow.shape[3], device=flow.device), dx)
    height, width = _grid_size(size, mode, padding_mode)
    if mode == "lanczos":
        down = _on_doubled_grid(*down, size[0], _margin(padding_mode))
        across = _on_doubled_grid(*across, size[1], _margin(padding_mode))
        mode = "catmull_rom"
    rows, columns = _taps(*down, mode), _taps(*across, mode)
    for y, weight_y in rows:
        for x, weight_x in columns:
            index = source_index(y, height, padding_mode) * width + source_index(x, width, padding_mode)
            blank = (
                ~(is_inside(y, height) & is_inside(x, width))
                if padding_mode == "zeros"
                else y.new_zeros((), dtype=torch.bool)
            )
            yield index.flatten(2), weight_y * weight_x, blank


def warp(image: Tensor, flow: Tensor, mode: str = "bicubic", padding_mode: str = "reflection") -> Tensor:
    """See `turbkern.warp`."""
    dtype, (_, channels, *size) = image.dtype, image.shape
    image, flow = image.to(working_dtype(dtype)), share_frames(image, flow)[1].to(working_dtype(dtype))
    for _ in range(2 if mode == "lanczos" and flow.numel() else 0):  # the rows, then the columns
        image = _double_rows(image, _margin(padding_mode), padding_mode).mT
    pixels = image.flatten(2).expand(flow.shape[0], -1, -1)
    out = image.new_zeros(flow.shape[0], channels, *flow.shape[2:])
    for index, weight, blank in _reads(flow, size, mode, padding_mode):
        out = out + weight * pixels.gather(2, index.expand(-1, channels, -1)).view_as(out).masked_fill(blank, 0)
    return out.masked_fill(points_nowhere(flow, padding_mode), torch.nan).to(dtype)


def splat(
    image: Tensor,
    flow: Tensor,
    size: Sequence[int] | None = None,
    mode: str = "bicubic",
    padding_mode: str = "reflection",
) -> Tensor:
    """See `turbkern.splat`."""
    dtype, size = image.dtype, image.shape[2:] if size is None else size
    image, flow = (tensor.to(working_dtype(dtype)) for tensor in share_frames(image, flow))
    image, grid = image.masked_fill(points_nowhere(flow, padding_mode), 0), _grid_size(size, mode, padding_mode)
    out = image.new_zeros(*image.shape[:2], grid[0] * grid[1])
    for index, weight, blank in _reads(flow, size, mode, padding_mode):
        out = out.scatter_add(
            2, index.expand(-1, image.shape[1], -1), (weight * image).masked_fill(blank, 0).flatten(2)
        )
    out = out.view(*image.shape[:2], *grid)
    for side in reversed(size) if mode == "lanczos" else ():
        identity = torch.eye(side, dtype=out.dtype, device=out.device)
        out = _double_rows(identity, _margin(padding_mode), padding_mode) @ out.mT
    return out.to(dtype)


def _neighbours(coordinate: Tensor, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """The nodes before and after each coordinate, and the fraction of the way between them."""
    coordinate = coordinate.clamp(-1, size)
    whole = coordinate.detach().floor()
    index = whole.long()
    return index.clamp(0, size - 1), (index + 1).clamp(0, size - 1), (coordinate - whole)[..., None]


def factored_sample(plane: Tensor, line: Tensor, coords: Tensor) -> Tensor:
    """See `turbkern.factored_sample`."""
    dtype = plane.dtype
    plane, line, coords = (tensor.to(working_dtype(dtype)) for tensor in (plane, line, coords))
    nowhere = coords.isnan().any(dim=-1, keepdim=True)
    x, y, t = coords.masked_fill(nowhere, 0).unbind(-1)
    left, right, fx = _neighbours(x, plane.shape[2])
    top, bottom, fy = _neighbours(y, plane.shape[1])
    earlier, later, ft = _neighbours(t, line.shape[1])
    plane, line = plane.permute(1, 2, 0), line.T
    upper = torch.lerp(plane[top, left], plane[top, right], fx)
    lower = torch.lerp(plane[bottom, left], plane[bottom, right], fx)
    out = torch.lerp(upper, lower, fy) * torch.lerp(line[earlier], line[later], ft)
    return out.masked_fill(nowhere, torch.nan).to(dtype)
