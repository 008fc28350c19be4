"""basis_conv on the GPU: pad the planes, follow one of two routes, and fold the padding back."""

import dataclasses

from torch import Tensor

from turbkern._conv_form import ConvForm, Derivatives, Wanted
from turbkern._triton import conv_per_function, conv_per_node
from turbkern._triton.conv_axis import Axis

PSF_PLANES = 32  # The nodes' PSFs may take as much memory as this many channels of the image.


def _mixes_per_node(form: ConvForm) -> bool:
    return form.taps**2 <= PSF_PLANES * form.spacing**2


def differentiate(form: ConvForm, wanted: Wanted) -> Derivatives:
    y, x = Axis(form, -2), Axis(form, -1)

    def pad(plane: Tensor | None, side: str) -> Tensor | None:
        return None if plane is None else x.pad(y.pad(plane, side), side).contiguous()

    padded = dataclasses.replace(form, centre=pad(form.centre, "centre"), surround=pad(form.surround, "surround"))
    d_plane = None
    if wanted.plane is not None:
        size = (axis.size + 2 * axis.margins[wanted.plane] for axis in (y, x))
        d_plane = form.image.new_zeros(*form.image.shape[:2], *size)
    route = conv_per_node if form.basis is None or _mixes_per_node(form) else conv_per_function
    d_weights, d_basis = route.differentiate(padded, wanted, y, x, d_plane)
    if d_plane is not None and wanted.plane is not None:
        d_plane = y.fold(x.fold(d_plane, wanted.plane), wanted.plane)
    return d_plane, d_weights, d_basis
