"""Correlated random fields, evaluated only at the nodes that are asked for."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from turbkern import reference
from turbkern._checks import check_tensors, shape_error
from turbkern._library import Op
from turbkern.reference._indexing import working_dtype
from turbkern.reference._psd_sample import waves

Transform = Callable[[Tensor, Tensor | None, Tensor | None, Tensor, Tensor], Tensor]


def psd_sample(
    amplitude: Tensor,
    noise: Tensor,
    fy: Tensor,
    fx: Tensor,
    size: tuple[int, int],
    spacing: float = 1,
    mixing: Tensor | None = None,
) -> Tensor:
    """Shape noise by amplitude spectra, and mix the resulting fields.

    out[n, l, i, j] = sum over m, a, b of
        mixing[l, m] amplitude[m, a, b] noise[n, m, a, b] cas(2 pi spacing (fy[a] i + fx[b] j)),
    where cas = cos + sin. Unit white noise gives stationary fields with power amplitude ** 2 at each frequency.

    Args:
        amplitude: (M, Fy, Fx).
        noise: (N, M, Fy, Fx).
        fy: (Fy,) frequencies in cycles per pixel, at any intervals and in any float type.
        fx: (Fx,), likewise.
        size: the nodes (h, w).
        spacing: pixels between nodes.
        mixing: (L, M). None leaves the M fields as they are.

    Returns:
        (N, L, h, w).

    >>> one = torch.ones(1, 1, 1)
    >>> psd_sample(one, one[None], torch.zeros(1), torch.tensor([1 / 16]), size=(1, 4), spacing=4)
    tensor([[[[ 1.,  1., -1., -1.]]]])
    """
    return _op(amplitude, noise, fy, fx, mixing, size, spacing)


def _check(
    amplitude: Tensor, noise: Tensor, fy: Tensor, fx: Tensor, mixing: Tensor | None, size: Sequence[int], spacing: float
) -> Sequence[int]:
    op = "psd_sample"
    check_tensors(op, {"amplitude": amplitude, "noise": noise, "mixing": mixing}, {})
    if amplitude.ndim != 3:
        raise shape_error(op, "amplitude", "(M, Fy, Fx)", amplitude)
    modes, rows, columns = amplitude.shape
    if noise.shape[1:] != amplitude.shape:
        raise shape_error(op, "noise", f"(N, {modes}, {rows}, {columns}) like amplitude", noise)
    for name, frequencies, count in (("fy", fy, rows), ("fx", fx, columns)):
        check_tensors(op, {name: frequencies}, {})
        if frequencies.device != amplitude.device:
            raise ValueError(f"{op}: {name} must be on {amplitude.device} like amplitude, got {frequencies.device}")
        if frequencies.shape != (count,):
            raise shape_error(op, name, f"({count},) for a {rows} x {columns} spectrum", frequencies)
    if mixing is not None and (mixing.ndim != 2 or mixing.shape[1] != modes):
        raise shape_error(op, "mixing", f"(L, {modes}) for {modes} modes", mixing)
    if len(size) != 2 or size[0] < 0 or size[1] < 0:
        raise ValueError(f"{op}: size must be (h, w), neither negative, got {tuple(size)}")
    return noise.shape[0], modes if mixing is None else mixing.shape[0], *size


def _transform_by_blas(
    fields: Tensor, gain: Tensor | None, mixing: Tensor | None, down: Tensor, across: Tensor
) -> Tensor:
    """out[n, l] = sum over m and s of mixing[l, m] down[s] @ (gain[m] * fields[n, m]) @ across[s].T."""
    fields = fields.to(down.dtype) if gain is None else fields.to(down.dtype) * gain
    (count, _, rows, columns), height, width = fields.shape, down.shape[1], across.shape[1]
    mixes_first = rows * columns < height * width
    if mixing is not None and mixes_first:
        fields = mixing.to(down.dtype).expand(count, -1, -1).bmm(fields.flatten(2))
    half = (fields.reshape(-1, columns) @ across.flatten(0, 1).T).view(-1, 2 * rows, width)
    out = down.permute(1, 2, 0).flatten(1).expand(len(half), -1, -1).bmm(half).view(count, -1, height * width)
    if mixing is not None and not mixes_first:
        out = mixing.to(down.dtype).expand(count, -1, -1).bmm(out)
    return out.view(count, -1, height, width)


def _transform(backend: str) -> Transform:
    if backend == "triton":
        from turbkern._triton.psd_sample import transform

        return transform
    return _transform_by_blas


def _tables(fy: Tensor, fx: Tensor, size: Sequence[int], spacing: float, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """(2, h, Fy) and (2, w, Fx): the factors of cas(a + b) = cos(a) cas(b) + sin(a) cas(-b)."""
    cos, sin = waves(fx, size[1], spacing, dtype)
    return torch.stack(waves(fy, size[0], spacing, dtype)), torch.stack([cos + sin, cos - sin])


def _forward(
    backend: str,
    amplitude: Tensor,
    noise: Tensor,
    fy: Tensor,
    fx: Tensor,
    mixing: Tensor | None,
    size: Sequence[int],
    spacing: float,
) -> Tensor:
    down, across = _tables(fy, fx, size, spacing, working_dtype(noise.dtype))
    return _transform(backend)(noise, amplitude, mixing, down, across)


def _slopes(table: Tensor, spacing: float) -> Tensor:
    """The derivative of (cos, sin) by the frequency. That of (cas(b), cas(-b)) is minus this."""
    radians = torch.arange(table.shape[1], dtype=table.dtype, device=table.device) * (2 * math.pi * spacing)
    return torch.stack([-table[1], table[0]]) * radians[:, None]


def _backward(
    backend: str,
    needs: Sequence[bool],
    grad: Tensor,
    amplitude: Tensor,
    noise: Tensor,
    fy: Tensor,
    fx: Tensor,
    mixing: Tensor | None,
    size: Sequence[int],
    spacing: float,
) -> Sequence[Tensor | None]:
    transform = _transform(backend)
    down, across = _tables(fy, fx, size, spacing, working_dtype(noise.dtype))

    def adjoint(down: Tensor, across: Tensor) -> Tensor:
        return transform(grad, None, None if mixing is None else mixing.T, down.mT, across.mT)

    d_noise = d_amplitude = d_fy = d_fx = d_mixing = None
    if needs[0] or needs[1]:
        d_spectrum = adjoint(down, across)
        d_amplitude = (d_spectrum * noise).sum(0) if needs[0] else None
        d_noise = d_spectrum.mul_(amplitude) if needs[1] else None
    if needs[2]:
        d_fy = (adjoint(_slopes(down, spacing), across) * noise * amplitude).sum((0, 1, 3))
    if needs[3]:
        d_fx = (adjoint(down, -_slopes(across, spacing)) * noise * amplitude).sum((0, 1, 2))
    if needs[4]:
        unmixed = transform(noise, amplitude, None, down, across)
        d_mixing = (grad.to(unmixed.dtype).flatten(2) @ unmixed.flatten(2).mT).sum(0)
    return d_amplitude, d_noise, d_fy, d_fx, d_mixing


def _reference(
    amplitude: Tensor, noise: Tensor, fy: Tensor, fx: Tensor, mixing: Tensor | None, size: Sequence[int], spacing: float
) -> Tensor:
    return reference.psd_sample(amplitude, noise, fy, fx, (size[0], size[1]), spacing, mixing)


_op = Op(
    "psd_sample",
    ["Tensor amplitude", "Tensor noise", "Tensor fy", "Tensor fx", "Tensor? mixing"],
    ["SymInt[] size", "float spacing"],
    _check,
    _reference,
    _forward,
    _backward,
).register()
