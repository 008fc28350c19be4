"""Where each place in a frame is in the frames around it, by chaining the flows between neighbours."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from turbkern import warp
from turbulence.fitting.filters import Nodes, luma

_SMALLEST = 64  # pixels; OpenCV's flow refuses or crashes on less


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
        """By dense inverse search (Kroeger et al. 2016), which follows small, fast things that a pyramid loses."""
        import cv2

        grey, (height, width) = luma(frames), frames.shape[-2:]
        spread = 6 * grey.std() + 1e-9
        grey = F.pad(grey, (0, max(_SMALLEST - width, 0), 0, max(_SMALLEST - height, 0)), mode="replicate")
        levels = (255 * (grey[:, 0] - grey.min()) / (grey.max() - grey.min()).clamp(min=spread / 2)).round()
        pictures = levels.byte().cpu().numpy()
        solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        flows = frames.new_zeros(2, len(frames) - 1, 2, *nodes.shape)
        for direction, index in np.ndindex(flows.shape[:2]):
            flow = solver.calc(pictures[index + direction], pictures[index + 1 - direction], None)  # type: ignore[call-overload]
            flows[direction, index] = nodes.mean(torch.from_numpy(flow)[:height, :width].permute(2, 0, 1).to(frames))
        return cls(flows[0], flows[1], nodes)

    def chains(self, reach: int) -> Iterator[tuple[int, slice, Tensor, Tensor]]:
        """Each lag up to `reach`, both ways: the frames that have one at that lag, their flows to it, and the doubt.

        Doubt is how far, in square pixels, the steps back miss the steps out. It is large where something gets hidden.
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
