"""Fused CPU and GPU kernels for imaging through turbulence. Lengths are in pixels."""

from turbkern._backends import Backend, FallbackWarning, backends, use_backend, why_not
from turbkern.ops.basis_conv import basis_conv, basis_conv_adjoint
from turbkern.ops.factored_sample import factored_sample
from turbkern.ops.psd_sample import psd_sample
from turbkern.ops.psf_conv import psf_conv, psf_conv_adjoint
from turbkern.ops.registration import flow_equations, warp_sum
from turbkern.ops.resample import resample
from turbkern.ops.solve_flow import solve_flow
from turbkern.ops.warp import splat, warp
from turbkern.reference._indexing import node_count

__all__ = [
    "Backend",
    "FallbackWarning",
    "backends",
    "basis_conv",
    "basis_conv_adjoint",
    "factored_sample",
    "flow_equations",
    "node_count",
    "psd_sample",
    "psf_conv",
    "psf_conv_adjoint",
    "resample",
    "solve_flow",
    "splat",
    "use_backend",
    "warp",
    "warp_sum",
    "why_not",
]
