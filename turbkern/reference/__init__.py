"""The definition of each op, in plain torch. Every kernel is tested against these.

They take the arguments of the ops of the same name, unchecked, and run on any device.
"""

from turbkern.reference._basis_conv import basis_conv
from turbkern.reference._psd_sample import psd_sample
from turbkern.reference._registration import flow_equations, solve_flow, warp_sum
from turbkern.reference._resample import resample
from turbkern.reference._sampling import factored_sample, warp

__all__ = [
    "basis_conv",
    "factored_sample",
    "flow_equations",
    "psd_sample",
    "resample",
    "solve_flow",
    "warp",
    "warp_sum",
]
