"""The further frames of a long clip: laid on the stack of the best ones, summed, and let go."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from turbulence.fusion.outliers import distrust, outliers, stacking_weight
from turbulence.fusion.stacking import StillStack
from turbulence.motion.registration import RegistrationSettings, register
from turbulence.optics.resampling import displace, in_view
from turbulence.signal.cells import from_cells, to_cells
from turbulence.signal.colour import to_opponent
from turbulence.signal.spectra import ring_means, windowed_spectrum

_LEAST_SNR = 1.0  # a ring tells how soft the pool is once its signal is this many times the stack's noise


@dataclass(frozen=True)
class Pool:
    total: Tensor  # (C, H, W)
    count: Tensor  # (1, H, W)
    tilt: Tensor  # (2, h, w): the sum of the flows, less the camera's motion
    frames: int

    @classmethod
    def of(
        cls, frames: Tensor, settings: RegistrationSettings, shifts: Tensor, trust: Tensor | None, stack: StillStack
    ) -> Self:
        flow, nodes = register(frames, settings, shifts, trust, stack.image)
        dense = nodes.spread(flow)
        moved, seen = displace(frames, dense), in_view(dense)
        hidden = outliers(to_cells(moved), to_cells(seen) > 0.9, to_cells(stack.image), stack.usual, wary=True)
        trust = distrust(trust, hidden)
        if trust is not None:
            seen *= stacking_weight(trust, frames.shape[-2:])
        if stack.trust is not None:  # where one frame was chosen to show something, it stays alone
            seen *= from_cells((stack.trust.sum(0) - 1).clamp(0, 1), frames.shape[-2:])
        return cls(moved.mul_(seen).sum(0), seen.sum(0), (flow - shifts[..., None, None]).sum(0), len(frames))

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.total + other.total, self.count + other.count, self.tilt + other.tilt, self.frames + other.frames
        )


class PooledStack:
    """A stack and its pool as one picture, with less noise than the stack and a little more blur."""

    def __init__(self, stack: StillStack, pool: Pool, mtf: Tensor) -> None:
        self._share = pool.count / (pool.count + stack.count)
        self._pooled = (pool.total + 1e-3 * stack.image) / (pool.count + 1e-3)
        self.image = stack.image.lerp(self._pooled, self._share)
        self._tilt = stack.nodes.spread(pool.tilt / (pool.frames + len(stack.flow)))

        best, rest = windowed_spectrum(to_opponent(torch.stack([stack.image, self._pooled]))[:, 0])
        power, shared = ring_means((torch.stack([best, rest]) * best.conj()).real, stack.image.shape[-2:])
        noise = stack.noise[0].mean() + 1e-12
        passed = (shared + _LEAST_SNR * noise) / ((power - noise).clamp(min=0) + _LEAST_SNR * noise)
        self._mtf = mtf * (passed / passed[0]).cummin(0).values.clamp(min=0.2)

    def amend(self, blurred: Tensor, noise: Tensor, mtf: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The stack's picture in opponent colours, its noise variance and its MTF, with the pool's frames added."""
        share = self._share
        return blurred.lerp(to_opponent(self._pooled), share), noise * (1 - share), mtf.lerp(self._mtf, share.mean())

    def settle(self, image: Tensor) -> Tensor:
        """A (C, H, W) picture, from the stack's geometry to the mean one of all the frames."""
        return displace(image[None], -self._tilt[None])[0]
