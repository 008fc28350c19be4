"""The air in front of pictures of one size: the waves' noise -> tilts and blurs."""

import torch
from torch import Tensor

from turbkern import node_count
from turbulence.optics.fields import ZernikeFields
from turbulence.optics.halo import halo_share
from turbulence.optics.model import Blur, psf_support
from turbulence.optics.parameters import Optics
from turbulence.optics.zernike import TILT_MODES
from turbulence.simulation.psfs import ExactPsfs, NetworkPsfs


class Air:
    """`strength` is each pixel's share of the D/r0, (H, W), if that varies."""

    def __init__(
        self,
        optics: Optics,
        size: tuple[int, int],
        device: torch.device,
        exact: bool = False,
        strength: Tensor | None = None,
    ) -> None:
        # The highest modes change within a fifth of a footprint.
        self.spacing = next((spacing for spacing in (16, 8) if 5 * spacing <= optics.footprint), 4)
        self._optics, self._phase, self._phase_at_nodes = optics, None, None
        d_over_r0, at_nodes = torch.full((1,), optics.d_over_r0, dtype=torch.float32, device=device), None
        if strength is not None:
            rows, columns = (
                (self.spacing * torch.arange(nodes, device=device)).clamp(max=side - 1)
                for nodes, side in zip(node_count(size, self.spacing), size, strict=True)
            )
            d_over_r0, at_nodes = d_over_r0 * strength, strength[rows[:, None], columns]
            self._phase, self._phase_at_nodes = strength ** (5 / 6), at_nodes ** (5 / 6)
        self._psfs = ExactPsfs(optics, device) if exact else NetworkPsfs(optics, device, at_nodes)
        self._halo = halo_share(d_over_r0, min(psf_support(optics) / 2 / optics.sampling, 10.25))
        self.modes = range(TILT_MODES[0], self._psfs.modes.stop)
        self._tilts, self._fields = (ZernikeFields(optics, modes, size, device) for modes in (TILT_MODES, self.modes))

    def tilt(self, noise: Tensor) -> Tensor:
        """(N, 2, H, W), in pixels. The image moves with the Zernike tilt, so each pixel looks the other way."""
        tilt = self._tilts.at_nodes(noise, 1, -self._optics.pixels_per_radian)
        return tilt if self._phase is None else tilt * self._phase

    def coefficients(self, noise: Tensor) -> Tensor:
        """Those of `modes` at the nodes, in radians: (N, modes, h, w)."""
        coefficients = self._fields.at_nodes(noise, self.spacing)
        return coefficients if self._phase_at_nodes is None else coefficients * self._phase_at_nodes

    def blur(self, coefficients: Tensor) -> Blur:
        return Blur(self._psfs.weights(coefficients[:, len(TILT_MODES) :]), self._psfs.basis, self.spacing, self._halo)
