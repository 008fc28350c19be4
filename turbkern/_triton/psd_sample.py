"""psd_sample's transform, with the gain and the mixing fused into its two matrix products."""

import triton
import triton.language as tl
from torch import Tensor

from turbkern._triton.common import add_product, block_size, launch, split

FEWEST_PROGRAMS = 132  # an H100's multiprocessors


@triton.jit
def transform_kernel(
    out: tl.tensor,  # (N, L, height, width)
    fields: tl.tensor,  # (N, MODES, ROWS, COLUMNS)
    gain: tl.tensor,  # (MODES, ROWS, COLUMNS), or None
    mixing: tl.tensor,  # (L, MODES), or None
    down: tl.tensor,  # (2, height, ROWS)
    across: tl.tensor,  # (2, width, COLUMNS)
    outputs: int,
    height: int,
    width: int,
    MODES: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    BLOCK: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    rest, block_j = split(tl.program_id(0).to(tl.int64), tl.cdiv(width, BLOCK))
    field, block_i = split(rest, tl.cdiv(height, BLOCK))
    frame, output = split(field, outputs)
    i = (block_i * BLOCK + tl.arange(0, BLOCK))[:, None]
    j = (block_j * BLOCK + tl.arange(0, BLOCK))[None, :]
    steps = tl.arange(0, STEP).to(tl.int64)
    dtype = out.dtype.element_ty

    total = tl.zeros((BLOCK, BLOCK), dtype)
    for first_row in range(0, ROWS, STEP):
        a = first_row + steps
        even, odd = tl.zeros((STEP, BLOCK), dtype), tl.zeros((STEP, BLOCK), dtype)
        for first_column in range(0, COLUMNS, STEP):
            b = first_column + steps
            inside = (a[:, None] < ROWS) & (b[None, :] < COLUMNS)
            spectrum = tl.zeros((STEP, STEP), dtype)
            for source in range(1 if mixing is None else MODES):
                mode = output if mixing is None else source
                offset = (mode * ROWS + a[:, None]) * COLUMNS + b[None, :]
                term = tl.load(fields + frame * MODES * ROWS * COLUMNS + offset, inside, 0).to(dtype)
                if gain is not None:
                    term *= tl.load(gain + offset, inside, 0).to(dtype)
                if mixing is not None:
                    term *= tl.load(mixing + output * MODES + mode).to(dtype)
                spectrum += term
            inside_across = (b[:, None] < COLUMNS) & (j < width)
            even = add_product(even, spectrum, tl.load(across + j * COLUMNS + b[:, None], inside_across, 0))
            odd = add_product(odd, spectrum, tl.load(across + (width + j) * COLUMNS + b[:, None], inside_across, 0))
        inside_down = (i < height) & (a[None, :] < ROWS)
        total = add_product(total, tl.load(down + i * ROWS + a[None, :], inside_down, 0), even)
        total = add_product(total, tl.load(down + (height + i) * ROWS + a[None, :], inside_down, 0), odd)
    tl.store(out + (field * height + i) * width + j, total, (i < height) & (j < width))


def transform(fields: Tensor, gain: Tensor | None, mixing: Tensor | None, down: Tensor, across: Tensor) -> Tensor:
    """out[n, l] = sum over m and s of mixing[l, m] down[s] @ (gain[m] * fields[n, m]) @ across[s].T."""
    (count, modes, rows, columns), height, width = fields.shape, down.shape[1], across.shape[1]
    outputs = modes if mixing is None else len(mixing)
    out = down.new_empty(count, outputs, height, width)
    block = block_size(max(height, width), 64)
    while block > 16 and count * outputs * triton.cdiv(height, block) * triton.cdiv(width, block) < FEWEST_PROGRAMS:
        block //= 2
    launch(
        transform_kernel,
        count * outputs * triton.cdiv(height, block) * triton.cdiv(width, block),
        out,
        *(None if tensor is None else tensor.contiguous() for tensor in (fields, gain, mixing, down, across)),
        outputs,
        height,
        width,
        MODES=modes,
        ROWS=rows,
        COLUMNS=columns,
        BLOCK=block,
        STEP=block_size(max(rows, columns), 32),
    )
    return out
