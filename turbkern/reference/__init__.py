"""The definition of each op, in plain torch. Every kernel is tested against these.

They take the arguments of the ops of the same name, unchecked, and run on any device.
"""

from turbkern.reference._basis_conv import basis_conv, basis_conv_adjoint, psf_conv, psf_conv_adjoint
from turbkern.reference._psd_sample import psd_sample
from turbkern.reference._registration import flow_equations, solve_flow, warp_sum
from turbkern.reference._resample import resample
from turbkern.reference._sampling import factored_sample, splat, warp

__all__ = [
    "basis_conv",
    "basis_conv_adjoint",
    "factored_sample",
    "flow_equations",
    "psd_sample",
    "psf_conv",
    "psf_conv_adjoint",
    "resample",
    "solve_flow",
    "splat",
    "warp",
    "warp_sum",
]
