"""Fused CPU and GPU kernels for imaging through turbulence. Lengths are in pixels."""

from turbkern._backends import Backend, FallbackWarning, backends, use_backend, why_not
from turbkern.ops.basis_conv import basis_conv, node_count
from turbkern.ops.factored_sample import factored_sample
from turbkern.ops.psd_sample import psd_sample
from turbkern.ops.warp import warp

__all__ = [
    "Backend",
    "FallbackWarning",
    "backends",
    "basis_conv",
    "factored_sample",
    "node_count",
    "psd_sample",
    "use_backend",
    "warp",
    "why_not",
]
