"""The route for fine weights: tensor-core products with the weighting fused in. No convolved image is ever stored."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from turbkern._conv_form import ConvForm, Wanted
from turbkern._padded_conv.axis import Axis
from turbkern._triton.common import add_product, block_size, launch, split

PIXELS, STEP, TILE = 64, 32, 32  # the sides of blocks
MOST_SPLITS = 128  # of the pixels, for the basis's gradient


@triton.jit
def _to_surround(index: tl.tensor, index_width: int, width: int, TAPS: tl.constexpr) -> tl.tensor:
    """The offset in a surround plane of a flat index into rows of `index_width`."""
    return index // index_width * (width + TAPS - 1) + index % index_width


@triton.jit
def gather_kernel(
    surround: tl.tensor,
    basis: tl.tensor,  # (functions, TAPS, TAPS)
    centre: tl.tensor,  # (N, CHANNELS, height, width); None without d_weights
    weights: tl.tensor,  # (N, functions, height, width); None without d_centre
    d_centre: tl.tensor,  # added to, or None
    d_weights: tl.tensor,  # or None
    functions: int,
    height: int,
    width: int,
    CHANNELS: tl.constexpr,
    TAPS: tl.constexpr,
    PIXELS: tl.constexpr,
    FUNCTIONS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    area = tl.full((), 1, tl.int64) * height * width
    frame, block = split(tl.program_id(0).to(tl.int64), tl.cdiv(area, PIXELS))
    pixel, k = block * PIXELS + tl.arange(0, PIXELS), tl.arange(0, FUNCTIONS)[None, :]
    corner = _to_surround(tl.minimum(pixel, area - 1), width, width, TAPS)[:, None]
    weight_offset = (frame * functions + k) * area + pixel[:, None]
    weight_exists = (pixel[:, None] < area) & (k < functions)

    d_weight = tl.zeros((PIXELS, FUNCTIONS), basis.dtype.element_ty)
    for c in range(CHANNELS):
        plane = frame * CHANNELS + c
        patches = surround + plane * (height + TAPS - 1) * (width + TAPS - 1) + corner
        blurred = tl.zeros((PIXELS, FUNCTIONS), basis.dtype.element_ty)
        for first in range(0, TAPS * TAPS, STEP):
            tap = first + tl.arange(0, STEP).to(tl.int64)
            nearby = tl.load(patches + _to_surround(tap, TAPS, width, TAPS)[None, :], tap[None, :] < TAPS * TAPS, 0)
            values = tl.load(basis + k * TAPS * TAPS + tap[:, None], (tap[:, None] < TAPS * TAPS) & (k < functions), 0)
            blurred = add_product(blurred, nearby, values)
        if d_centre is not None:
            total = tl.sum(blurred * tl.load(weights + weight_offset, weight_exists, 0), 1)
            target = d_centre + plane * area + pixel
            tl.store(target, tl.load(target, pixel < area) + total, pixel < area)
        if d_weights is not None:
            d_weight += blurred * tl.load(centre + plane * area + pixel, pixel < area, 0)[:, None]
    if d_weights is not None:
        tl.store(d_weights + weight_offset, d_weight, weight_exists)


@triton.jit
def spread_kernel(
    d_surround: tl.tensor,  # added to
    centre: tl.tensor,
    weights: tl.tensor,
    basis: tl.tensor,
    channels: int,
    height: int,
    width: int,
    FUNCTIONS: tl.constexpr,
    TAPS: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """Convolving with one row of a function is a product with its Toeplitz matrix."""
    out_height, out_width = height + TAPS - 1, width + TAPS - 1
    rest, tile_x = split(tl.program_id(0).to(tl.int64), tl.cdiv(out_width, TILE))
    plane, tile_y = split(rest, tl.cdiv(out_height, TILE))
    steps = tl.arange(0, TILE)
    y, x = (tile_y * TILE + steps)[:, None], (tile_x * TILE + steps)[None, :]

    total = tl.zeros((TILE, TILE), basis.dtype.element_ty)
    for k in range(FUNCTIONS):
        weight_plane = plane // channels * FUNCTIONS + k
        for back in range(0, TAPS - 1 + TILE, TILE):
            v = back + steps[None, :] - steps[:, None]
            for u in range(TAPS):
                inside = (y >= u) & (y - u < height) & (x >= back) & (x - back < width)
                offset = (y - u) * width + (x - back)
                weighted = tl.load(centre + plane * height * width + offset, inside, 0)
                weighted *= tl.load(weights + weight_plane * height * width + offset, inside, 0)
                toeplitz = tl.load(basis + (k * TAPS + u) * TAPS + v, (v >= 0) & (v < TAPS), 0)
                total = add_product(total, weighted, toeplitz)
    target, exists = d_surround + (plane * out_height + y) * out_width + x, (y < out_height) & (x < out_width)
    tl.store(target, tl.load(target, exists) + total, exists)


@triton.jit
def basis_gradient_kernel(
    partial_sums: tl.tensor,  # (splits, functions, TAPS * TAPS)
    centre: tl.tensor,
    surround: tl.tensor,
    weights: tl.tensor,
    splits: int,
    frames: int,
    functions: int,
    height: int,
    width: int,
    CHANNELS: tl.constexpr,
    TAPS: tl.constexpr,
    PIXELS: tl.constexpr,
    FUNCTIONS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    area = tl.full((), 1, tl.int64) * height * width
    part, tap_block = split(tl.program_id(0).to(tl.int64), tl.cdiv(TAPS * TAPS, STEP))
    k, tap = tl.arange(0, FUNCTIONS)[:, None], (tap_block * STEP + tl.arange(0, STEP))[None, :]
    taps = surround + _to_surround(tap, TAPS, width, TAPS)

    total = tl.zeros((FUNCTIONS, STEP), centre.dtype.element_ty)
    task = part
    while task < frames * tl.cdiv(area, PIXELS):
        frame, block = split(task, tl.cdiv(area, PIXELS))
        pixel = block * PIXELS + tl.arange(0, PIXELS)
        exists = pixel < area
        weight = tl.load(
            weights + (frame * functions + k) * area + pixel[None, :], (k < functions) & exists[None, :], 0
        )
        for c in range(CHANNELS):
            plane = frame * CHANNELS + c
            corner = plane * (height + TAPS - 1) * (width + TAPS - 1) + _to_surround(pixel, width, width, TAPS)
            nearby = tl.load(taps + corner[:, None], exists[:, None] & (tap < TAPS * TAPS), 0)
            total = add_product(total, weight * tl.load(centre + plane * area + pixel, exists, 0)[None, :], nearby)
        task += splits
    tl.store(partial_sums + (part * functions + k) * TAPS * TAPS + tap, total, (k < functions) & (tap < TAPS * TAPS))


def differentiate(
    form: ConvForm, wanted: Wanted, y: Axis, x: Axis, d_plane: Tensor | None
) -> tuple[Tensor | None, Tensor | None]:
    """Add to `d_plane`, and return the derivatives by the weights and the basis. The planes are padded."""
    assert form.basis is not None
    (count, channels, _, _), taps = form.image.shape, form.taps
    size = y.length, x.length
    blocks = count * triton.cdiv(y.length * x.length, PIXELS)
    chunk = 128 if form.spacing == 1 else 32  # functions at a time; coarse weights are upsampled a chunk at a time
    d_weights, d_basis = [], []
    for nodes, basis in zip(form.weights.split(chunk, 1), form.basis.split(chunk), strict=True):
        functions = len(basis)
        weights = y.upsample(x.upsample(nodes)).contiguous() if wanted.plane or wanted.basis else None
        blocking = {"CHANNELS": channels, "TAPS": taps, "PIXELS": PIXELS, "STEP": STEP}
        blocking["FUNCTIONS"] = block_size(functions, chunk)
        if wanted.plane == "centre" or wanted.weights:
            assert form.surround is not None
            d_centre = d_plane if wanted.plane == "centre" else None
            dense = basis.new_empty(count, functions, *size) if wanted.weights else None
            tensors = basis, form.centre, weights, d_centre, dense
            launch(gather_kernel, blocks, form.surround, *tensors, functions, *size, **blocking)
            if dense is not None:
                d_weights.append(x.downsample(y.downsample(dense)))
        if wanted.plane == "surround":
            assert d_plane is not None
            tiles = count * channels * triton.cdiv(d_plane.shape[2], TILE) * triton.cdiv(d_plane.shape[3], TILE)
            constants = {"FUNCTIONS": functions, "TAPS": taps, "TILE": TILE}
            launch(spread_kernel, tiles, d_plane, form.centre, weights, basis, channels, *size, **constants)
        if wanted.basis:
            splits = min(blocks, MOST_SPLITS)
            sums = basis.new_empty(splits, functions, taps, taps)
            args = form.centre, form.surround, weights, splits, count, functions, *size
            launch(basis_gradient_kernel, splits * triton.cdiv(taps**2, STEP), sums, *args, **blocking)
            d_basis.append(sums.sum(0))
    return torch.cat(d_weights, 1) if d_weights else None, torch.cat(d_basis) if d_basis else None
