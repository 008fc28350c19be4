"""The route for fine weights and wide functions: whole-plane FFTs, for a few functions at a time."""

import torch
from torch import Tensor
from torch.fft import irfft2, rfft2

from turbkern._conv_form import ConvForm, Wanted
from turbkern._padded_conv.axis import Axis

CHUNK_VALUES = 1 << 25  # in the planes of the functions that are taken together


def fast_length(least: int) -> int:
    """An even length of at least that much, with only small factors."""
    return min(odd << max((-(-least // odd) - 1).bit_length(), 1) for odd in (1, 3, 5, 7, 9, 15, 21, 25, 27, 35))


def differentiate(
    form: ConvForm, wanted: Wanted, y: Axis, x: Axis, d_plane: Tensor | None
) -> tuple[Tensor | None, Tensor | None]:
    """Add to `d_plane`, and return the derivatives by the weights and the basis. The planes are padded."""
    assert form.basis is not None
    taps, shape = form.taps, [fast_length(axis.length + form.taps - 1) for axis in (y, x)]
    step = max(CHUNK_VALUES // (form.image.shape[:2].numel() * shape[0] * shape[1]), 1)
    # From here on the planes are (N, C, functions, rows, columns).
    centre = None if form.centre is None else form.centre[:, :, None]
    surround = None if form.surround is None else rfft2(form.surround, shape)[:, :, None]
    d_weights, d_basis, d_spectrum = [], [], torch.zeros(())
    for nodes, basis in zip(form.weights.split(step, 1), form.basis.split(step), strict=True):
        weights = y.upsample(x.upsample(nodes))[:, None] if wanted.plane or wanted.basis else None
        spectra = rfft2(basis, shape)
        if wanted.plane == "centre" or wanted.weights:
            assert surround is not None
            blurred = irfft2(surround * spectra.conj(), shape)[..., : y.length, : x.length]
            if d_plane is not None and wanted.plane == "centre":
                assert weights is not None
                d_plane += (blurred * weights).sum(2)
            if wanted.weights:
                assert centre is not None
                d_weights.append(x.downsample(y.downsample((blurred * centre).sum(1))))
        if wanted.plane == "surround" or wanted.basis:
            assert centre is not None
            assert weights is not None
            weighted = rfft2(centre * weights, shape)
            if wanted.plane == "surround":
                d_spectrum = d_spectrum + (weighted * spectra).sum(2)
            if wanted.basis:
                d_basis.append(irfft2((weighted.conj() * surround).sum((0, 1)), shape)[:, :taps, :taps].clone())
    if d_plane is not None and wanted.plane == "surround":
        d_plane += irfft2(d_spectrum, shape)[..., : d_plane.shape[2], : d_plane.shape[3]]
    return torch.cat(d_weights, 1) if d_weights else None, torch.cat(d_basis) if d_basis else None
