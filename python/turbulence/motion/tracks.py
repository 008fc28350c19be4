"""Where each place in a frame is in the frames around it, by chaining the flows between neighbours."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Self

import torch
from torch import Tensor

from turbkern import warp
from turbulence.motion.optical_flow import inverse_search
from turbulence.signal.filters import Nodes, luma


def follow(field: Tensor, flow: Tensor, nodes: Nodes) -> Tensor:
    """A field's values at p + flow(p). Both are at the nodes, and the flow is in pixels."""
    return warp(field, flow / nodes.spacing, mode="bilinear", padding_mode="border")


def invert(flow: Tensor, nodes: Nodes) -> Tensor:
    """The flow that leads back."""
    back = -flow
    for _ in range(2):
        back = -follow(flow, back, nodes)
    return back


@dataclass(frozen=True)
class Tracks:
    forward: Tensor  # (T - 1, 2, h, w): from each frame to the next
    backward: Tensor  # (T - 1, 2, h, w): from the next to it
    nodes: Nodes

    @classmethod
    def of(cls, frames: Tensor, nodes: Nodes) -> Self:
        grey = luma(frames)[:, 0]
        span = (grey.max() - grey.min()).clamp(min=1e-9)
        pictures = (255 * (grey - grey.min()) / span).round().byte().cpu().numpy()
        firsts, seconds = [*pictures[:-1], *pictures[1:]], [*pictures[1:], *pictures[:-1]]
        flows = frames.new_zeros(len(firsts), 2, *nodes.shape)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for index, flow in enumerate(pool.map(partial(inverse_search, finest_scale=1), firsts, seconds)):
                flows[index] = nodes.mean(torch.from_numpy(flow).to(frames).permute(2, 0, 1))
        return cls(flows[: len(frames) - 1], flows[len(frames) - 1 :], nodes)

    def chains(self, reach: int) -> Iterator[tuple[int, slice, Tensor, Tensor]]:
        """Each lag up to `reach`, both ways: the frames that have one at that lag, their flows to it, and an error.

        That is the forward-backward error, in square pixels. It is large where something gets occluded.
        """
        count = len(self.forward) + 1
        for sign, out, back in (1, self.forward, self.backward), (-1, self.backward, self.forward):
            if count < 2:
                return
            steps = torch.cat([out, (out + follow(back, out, self.nodes)).square().sum(1, keepdim=True)], 1)
            total = steps
            for lag in range(1, min(reach, count - 1) + 1):
                if lag > 1:
                    total, further = (total[:-1], steps[lag - 1 :]) if sign > 0 else (total[1:], steps[: 1 - lag])
                    total = total + follow(further, total[:, :2], self.nodes)
                yield sign * lag, slice(count - lag) if sign > 0 else slice(lag, count), total[:, :2], total[:, 2:]

    def to_middle(self) -> Tensor:
        """Each frame's dense flow to the middle one: (T, 2, H, W)."""
        count = len(self.forward) + 1
        flows = self.forward.new_zeros(count, *self.forward.shape[1:])
        for lag, span, flow, _ in self.chains(count // 2):
            if (index := count // 2 - lag) in range(count)[span]:
                flows[index] = flow[range(count)[span].index(index)]
        return self.nodes.spread(flows)
