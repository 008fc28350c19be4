"""Clean pictures -> turbulent frames."""

import torch
from torch import Tensor

from turbulence.errors import InputError, require_within
from turbulence.optics.fields import ZernikeFields
from turbulence.optics.model import Blur, psf_support, tilt_then_blur
from turbulence.optics.p2s import trained_p2s
from turbulence.optics.parameters import Optics
from turbulence.optics.zernike import BLUR_MODES, TILT_MODES
from turbulence.pixels import Kind, Pictures, as_float, as_tensor, choose_device
from turbulence.torch_state import plain_torch


class Air:
    """Draws independent frames' tilts and blurs for pictures of one size."""

    def __init__(self, optics: Optics, size: tuple[int, int], device: torch.device) -> None:
        self._optics = optics
        self._fields = ZernikeFields(optics, [*TILT_MODES, *BLUR_MODES], size, device)
        self._p2s = trained_p2s(device)
        self._basis = self._p2s.basis_for(optics, psf_support(optics))
        # The highest modes change within a fifth of a footprint.
        self._spacing = next((spacing for spacing in (16, 8) if 5 * spacing <= optics.footprint), 4)

    def draw(self, count: int, generator: torch.Generator) -> tuple[Tensor, Blur]:
        noise, tilts = self._fields.noise(count, generator), len(TILT_MODES)
        # The image moves with the tilt, so each pixel looks the other way.
        tilt = -self._optics.pixels_per_radian * self._fields.at_nodes(noise, 1, slice(tilts))
        weights = self._p2s(self._fields.at_nodes(noise, self._spacing, slice(tilts, None)))
        return tilt, Blur(weights, self._basis, self._spacing)


@plain_torch()
def simulate(
    image: Pictures,
    *,
    d_over_r0: float,
    sampling: float = 2.0,
    footprint: float = 50.0,
    count: int = 1,
    noise: float = 0.0,
    seed: int = 0,
    device: str | torch.device | None = None,
) -> Pictures:
    """`count` independent frames of a still picture, as seen through uniform turbulent air.

    `image` is NumPy (H, W[, C]) or torch (C, H, W); the frames are of the same kind, along a new first axis.
    `sampling` is in pixels per lambda/D, `footprint` is the aperture's width in pixels, and `noise` is the sensor's
    standard deviation as a share of white.

    >>> simulate(torch.rand(3, 32, 48), d_over_r0=2, count=4).shape
    torch.Size([4, 3, 32, 48])
    """
    optics = Optics(d_over_r0, sampling, footprint)
    require_within("count", count, 1)
    require_within("noise", noise, 0)
    require_within("seed", seed, 0, 2**63)
    kind, scene = Kind.of(image), as_float(as_tensor(image)).to(choose_device(device))
    if scene.numel() == 0:
        raise InputError(f"the picture is empty: its shape is {tuple(image.shape)}")
    air = Air(optics, (scene.shape[1], scene.shape[2]), scene.device)
    generator = torch.Generator().manual_seed(seed)
    frames = torch.empty(count, *scene.shape, device=scene.device)
    for frame in frames:
        frame[:] = tilt_then_blur(scene[None], *air.draw(1, generator), scatter=True)[0]
        frame += noise * torch.randn(frame.shape, generator=generator).to(frame)
    return kind.export(frames)
