"""Fused CPU and GPU kernels for imaging through turbulence. Lengths are in pixels."""

from turbkern._backends import Backend, FallbackWarning, backends, use_backend, why_not
from turbkern.ops.basis_conv import basis_conv
from turbkern.ops.factored_sample import factored_sample
from turbkern.ops.psd_sample import psd_sample
from turbkern.ops.registration import flow_equations, warp_sum
from turbkern.ops.resample import resample
from turbkern.ops.solve_flow import solve_flow
from turbkern.ops.warp import warp
from turbkern.reference._indexing import node_count

__all__ = [
    "Backend",
    "FallbackWarning",
    "backends",
    "basis_conv",
    "factored_sample",
    "flow_equations",
    "node_count",
    "psd_sample",
    "resample",
    "solve_flow",
    "use_backend",
    "warp",
    "warp_sum",
    "why_not",
]
