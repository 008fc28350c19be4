"""The ops that read a grid between its nodes."""

import torch
from torch import Tensor

from turbkern.reference._indexing import is_inside, pad, source_index, working_dtype

CUBIC_SLOPE = {"bicubic": -0.75, "catmull_rom": -0.5}  # Keys' parameter a
FARTHEST = 2.0**62  # pixels; longer flows saturate, so that an index fits in int64
LOBES = 6


def _locate(pixel: Tensor, shift: Tensor) -> tuple[Tensor, Tensor]:
    """The floor and fraction of pixel + shift. The pixel is added as an integer, so it costs the shift no precision."""
    shift = shift.clamp(-FARTHEST, FARTHEST)
    whole = shift.detach().floor()
    return pixel + whole.long(), shift - whole


def _double(image: Tensor, margin: int, padding_mode: str) -> Tensor:
    """Lanczos interpolation at every half pixel, out to `margin` pixels beyond the image."""
    distance = torch.arange(2 * LOBES, dtype=image.dtype, device=image.device) - (LOBES - 0.5)
    weights = torch.sinc(distance) * torch.sinc(distance / LOBES)
    image = pad(image, margin + LOBES, padding_mode)
    for _ in range(2):  # the rows, then the columns
        length = image.shape[-1] - 2 * LOBES
        half = sum(weight * image[..., i : i + length] for i, weight in enumerate(weights / weights.sum(), 1))
        image = torch.stack([image[..., LOBES:-LOBES], torch.as_tensor(half)], -1).flatten(-2)[..., :-1].mT
    return image


def _on_doubled_grid(index: Tensor, t: Tensor, size: int, margin: int) -> tuple[Tensor, Tensor]:
    """The same place in the result of `_double`. A far index is first brought near, so that it can't overflow."""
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


def warp(image: Tensor, flow: Tensor, mode: str = "bicubic", padding_mode: str = "reflection") -> Tensor:
    """See `turbkern.warp`."""
    dtype = image.dtype
    image, flow = image.to(working_dtype(dtype)), flow.to(working_dtype(dtype))
    count, _, height, width = flow.shape
    nowhere = (~flow.isfinite() if padding_mode == "reflection" else flow.isnan()).any(dim=1, keepdim=True)
    dx, dy = flow.masked_fill(nowhere, 0).split(1, dim=1)  # (N, 1, H, W)
    down = _locate(torch.arange(height, device=flow.device)[:, None], dy)
    across = _locate(torch.arange(width, device=flow.device), dx)
    if mode == "lanczos":
        margin = 0 if padding_mode == "reflection" else LOBES  # beyond it, the doubled image pads as the image does
        down = _on_doubled_grid(*down, image.shape[2], margin)
        across = _on_doubled_grid(*across, image.shape[3], margin)
        image, mode = _double(image, margin, padding_mode) if flow.numel() else image, "catmull_rom"
    _, channels, image_height, image_width = image.shape
    rows, columns = _taps(*down, mode), _taps(*across, mode)
    pixels = image.flatten(2).expand(count, -1, -1)
    out = image.new_zeros(count, channels, height, width)
    for y, weight_y in rows:
        for x, weight_x in columns:
            index = source_index(y, image_height, padding_mode) * image_width
            index = index + source_index(x, image_width, padding_mode)
            value = pixels.gather(2, index.flatten(2).expand(-1, channels, -1)).view_as(out)
            if padding_mode == "zeros":
                value = value.masked_fill(~(is_inside(y, image_height) & is_inside(x, image_width)), 0)
            out = out + weight_y * weight_x * value
    return out.masked_fill(nowhere, torch.nan).to(dtype)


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
