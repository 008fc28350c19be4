"""The CUDA kernels for PSFs at nodes."""

from torch import Tensor

from turbkern import _native
from turbkern._conv_form import ConvForm
from turbkern._padded_conv.axis import Axis


def _call(form: ConvForm, y: Axis, x: Axis, **tensors: Tensor | None) -> None:
    tables: dict[str, Tensor] = {}
    for name, axis, longest in ("y", y, _native.kernels("cuda").run_rows), ("x", x, 1):
        run, order, starts = axis.runs(longest)
        cells = {"before": axis.before, "fraction": axis.fraction, "run": run, "order": order, "starts": starts}
        tables |= {f"{table}_{name}": values for table, values in cells.items()}
    _native.call("cuda", "psf_conv", form.taps, **tables, centre=form.centre, surround=form.surround, **tensors)


def blur(form: ConvForm, spread: bool, y: Axis, x: Axis, out: Tensor) -> None:
    psfs = form.weights
    if form.basis is not None:
        psfs = (form.basis.flatten(1).T.expand(len(psfs), -1, -1) @ psfs.flatten(2)).unflatten(2, psfs.shape[2:])
    _call(form, y, x, psfs=psfs.contiguous(), **{"d_surround" if spread else "d_centre": out})


def correlate(form: ConvForm, y: Axis, x: Axis, d_psfs: Tensor) -> None:
    _call(form, y, x, d_psfs=d_psfs)
