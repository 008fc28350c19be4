"""The route for coarse weights: one matrix product mixes a PSF at each node, and the kernels blend those."""

import itertools

import triton
import triton.language as tl
from torch import Tensor

from turbkern._conv_form import ConvForm
from turbkern._padded_conv.axis import Axis
from turbkern._triton.common import launch, split

TILE_ROWS, TILE_COLUMNS = 16, 32
TAP_BLOCK = 256


@triton.jit
def _locate(before: tl.tensor, fraction: tl.tensor, position: tl.tensor, size: int) -> tuple[tl.tensor, ...]:
    inside = (position >= 0) & (position < size)
    return inside, tl.load(before + position, inside, 0), tl.load(fraction + position, inside, 0)


@triton.jit
def blur_kernel(
    out: tl.tensor,  # the derivative by the centre (N, C, height, width), or with SPREAD by the surround
    source: tl.tensor,  # the other plane
    psfs: tl.tensor,  # (N, node_rows, node_columns, TAPS, TAPS)
    before_y: tl.tensor,
    fraction_y: tl.tensor,
    before_x: tl.tensor,
    fraction_x: tl.tensor,
    channels: int,
    height: int,
    width: int,
    node_rows: int,
    node_columns: int,
    TAPS: tl.constexpr,
    SPREAD: tl.constexpr,
    GROUP: tl.constexpr,  # channels that share each blended tap: 1, 2 or 3
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    out_height, out_width = height + SPREAD * (TAPS - 1), width + SPREAD * (TAPS - 1)
    source_height, source_width = height + (1 - SPREAD) * (TAPS - 1), width + (1 - SPREAD) * (TAPS - 1)
    rest, tile_x = split(tl.program_id(0).to(tl.int64), tl.cdiv(out_width, COLUMNS))
    group, tile_y = split(rest, tl.cdiv(out_height, ROWS))
    y = (tile_y * ROWS + tl.arange(0, ROWS))[:, None]
    x = (tile_x * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    one = tl.full((), 1, tl.int64)
    source_area, out_area = one * source_height * source_width, one * out_height * out_width
    source += group * GROUP * source_area
    psfs += group * GROUP // channels * node_rows * node_columns * TAPS * TAPS
    to_right = one * (node_columns > 1) * TAPS * TAPS
    to_below = one * (node_rows > 1) * node_columns * TAPS * TAPS

    first = tl.zeros((ROWS, COLUMNS), out.dtype.element_ty)
    second, third = first, first
    # A PSF belongs to a centre position: the output's own, or with SPREAD that of the pixel being read.
    inside_y, i, down = _locate(before_y, fraction_y, y, height)
    inside_x, j, across = _locate(before_x, fraction_x, x, width)
    for v in range(TAPS):
        if SPREAD:
            inside_x, j, across = _locate(before_x, fraction_x, x - v, width)
        for u in range(TAPS):
            if SPREAD:
                inside_y, i, down = _locate(before_y, fraction_y, y - u, height)
                pixel = source + (y - u) * source_width + (x - v)
            else:
                pixel = source + (y + u) * source_width + (x + v)
            corner = psfs + (i * node_columns + j) * TAPS * TAPS + (u * TAPS + v)
            upper = tl.load(corner) * (1 - across) + tl.load(corner + to_right) * across
            lower = tl.load(corner + to_below) * (1 - across) + tl.load(corner + to_below + to_right) * across
            tap = upper + (lower - upper) * down
            first += tap * tl.load(pixel, inside_y & inside_x, 0)
            if GROUP > 1:
                second += tap * tl.load(pixel + source_area, inside_y & inside_x, 0)
            if GROUP > 2:
                third += tap * tl.load(pixel + 2 * source_area, inside_y & inside_x, 0)

    exists = (y < out_height) & (x < out_width)
    target = out + group * GROUP * out_area + y * out_width + x
    tl.store(target, first, exists)
    if GROUP > 1:
        tl.store(target + out_area, second, exists)
    if GROUP > 2:
        tl.store(target + 2 * out_area, third, exists)


@triton.jit
def correlate_kernel(
    d_psfs: tl.tensor,  # (N, node_rows + 1, node_columns + 1, TAPS * TAPS), added to
    centre: tl.tensor,  # (N, CHANNELS, height, width)
    surround: tl.tensor,
    order_y: tl.tensor,
    starts_y: tl.tensor,
    fraction_y: tl.tensor,
    order_x: tl.tensor,
    starts_x: tl.tensor,
    fraction_x: tl.tensor,
    height: int,
    width: int,
    node_rows: int,
    node_columns: int,
    parity_y: int,  # Cells whose indices have the same parities share no corner.
    parity_x: int,
    CHANNELS: tl.constexpr,
    TAPS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    rest, block = split(tl.program_id(0).to(tl.int64), tl.cdiv(TAPS * TAPS, BLOCK))
    rest, j = split(rest, (node_columns + 1 - parity_x) // 2)
    frame, i = split(rest, (node_rows + 1 - parity_y) // 2)
    i, j = 2 * i + parity_y, 2 * j + parity_x
    tap = block * BLOCK + tl.arange(0, BLOCK)
    exists = tap < TAPS * TAPS
    taps = surround + tap // TAPS * (width + TAPS - 1) + tap % TAPS

    zero = tl.zeros((BLOCK,), d_psfs.dtype.element_ty)
    top_left, top_right, bottom_left, bottom_right = zero, zero, zero, zero
    row, end_row = tl.load(starts_y + i), tl.load(starts_y + i + 1)
    first_column, end_column = tl.load(starts_x + j), tl.load(starts_x + j + 1)
    while row < end_row:
        y, column, left, right = tl.load(order_y + row), first_column, zero, zero
        while column < end_column:
            x, product = tl.load(order_x + column), zero
            for c in range(CHANNELS):
                plane = frame * CHANNELS + c
                nearby = tl.load(taps + (plane * (height + TAPS - 1) + y) * (width + TAPS - 1) + x, exists, 0)
                product += tl.load(centre + (plane * height + y) * width + x) * nearby
            across = tl.load(fraction_x + x)
            left, right = left + product * (1 - across), right + product * across
            column += 1
        down = tl.load(fraction_y + y)
        top_left, bottom_left = top_left + left * (1 - down), bottom_left + left * down
        top_right, bottom_right = top_right + right * (1 - down), bottom_right + right * down
        row += 1

    top = d_psfs + ((frame * (node_rows + 1) + i) * (node_columns + 1) + j) * TAPS * TAPS + tap
    bottom = d_psfs + ((frame * (node_rows + 1) + i + 1) * (node_columns + 1) + j) * TAPS * TAPS + tap
    tl.store(top, tl.load(top, exists) + top_left, exists)
    tl.store(top + TAPS * TAPS, tl.load(top + TAPS * TAPS, exists) + top_right, exists)
    tl.store(bottom, tl.load(bottom, exists) + bottom_left, exists)
    tl.store(bottom + TAPS * TAPS, tl.load(bottom + TAPS * TAPS, exists) + bottom_right, exists)


def blur(form: ConvForm, spread: bool, y: Axis, x: Axis, out: Tensor) -> None:
    count, channels, height, width = out.shape
    group = next(size for size in (3, 2, 1) if channels % size == 0)
    psfs = form.weights.permute(0, 2, 3, 1)
    launch(
        blur_kernel,
        count * channels // group * triton.cdiv(height, TILE_ROWS) * triton.cdiv(width, TILE_COLUMNS),
        out,
        form.centre if spread else form.surround,
        (psfs if form.basis is None else psfs @ form.basis.flatten(1)).contiguous(),
        *(y.before, y.fraction, x.before, x.fraction),
        *(channels, y.length, x.length, y.nodes, x.nodes),
        TAPS=form.taps,
        SPREAD=int(spread),
        GROUP=group,
        ROWS=TILE_ROWS,
        COLUMNS=TILE_COLUMNS,
    )


def correlate(form: ConvForm, y: Axis, x: Axis, d_psfs: Tensor) -> None:
    (count, channels, _, _), taps = form.image.shape, form.taps
    tables = (*y.runs(1)[1:], y.fraction, *x.runs(1)[1:], x.fraction)
    for parity_y, parity_x in itertools.product(range(min(y.nodes, 2)), range(min(x.nodes, 2))):
        cells = len(range(parity_y, y.nodes, 2)) * len(range(parity_x, x.nodes, 2))
        launch(
            correlate_kernel,
            count * cells * triton.cdiv(taps**2, TAP_BLOCK),
            *(d_psfs, form.centre, form.surround, *tables),
            *(y.length, x.length, y.nodes, x.nodes, parity_y, parity_x),
            CHANNELS=channels,
            TAPS=taps,
            BLOCK=TAP_BLOCK,
            num_warps=1,
        )
