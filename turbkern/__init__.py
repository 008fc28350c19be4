"""Fused kernels for imaging through turbulence."""

from dataclasses import dataclass

import torch

from turbkern.reference import basis_conv, factored_sample, psd_sample, warp

__all__ = ["Backend", "backends", "basis_conv", "factored_sample", "psd_sample", "warp"]


@dataclass(frozen=True)
class Backend:
    """What runs an op on a device, and why."""

    name: str
    native: bool
    reason: str


def backends(device: str | torch.device = "cpu") -> dict[str, Backend]:
    """The back end of each op on `device`."""
    ops = ("basis_conv", "warp", "factored_sample", "psd_sample")
    return dict.fromkeys(ops, Backend("reference", False, f"no kernel is built for {device}"))
