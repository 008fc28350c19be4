"""A moving camera's mosaic: one wide, still picture, of which each frame has a *view*."""

import torch
import torch.nn.functional as F
from torch import Tensor

from turbkern import warp
from turbulence.motion.camera import as_flow, points
from turbulence.optics.resampling import pixel_grid
from turbulence.signal.filters import Nodes

GRAIN = 8  # pixels; views start on multiples of it, so that their grids coincide at every scale
_WIDEST = 1.25  # a view, relative to a frame; it bounds the memory of a zoom or a roll


class Mosaic:
    """For each frame, the window on the background that holds it. All have one size."""

    def __init__(self, camera: Tensor, size: tuple[int, int]) -> None:
        height, width = self.frame = size
        corners = camera.new_tensor([[0, width - 1, 0, width - 1], [0, 0, height - 1, height - 1], [1, 1, 1, 1]])
        low, high = (camera.inverse() @ corners)[:, :2].aminmax(dim=2)
        span = (high - low).amax(0).minimum(_WIDEST * camera.new_tensor([width, height]))
        sides = ((span / GRAIN).ceil() + 1).clamp(min=4) * GRAIN
        origins = (((low + high - sides) / 2 / GRAIN).round() * GRAIN).long()
        self.size = (int(sides[1]) + 1, int(sides[0]) + 1)
        self.to_frame = camera.clone()
        self.to_frame[:, :, 2] += (camera[:, :, :2] @ origins[..., None].float())[..., 0]
        self._origins = (origins - origins.amin(0)).tolist()

    def windows(self, shape: tuple[int, ...], scale: int) -> list[tuple[slice, slice]]:
        """Each view's place on the whole background, at every `scale`-th pixel."""
        return [
            (slice(y // scale, y // scale + shape[0]), slice(x // scale, x // scale + shape[1]))
            for x, y in self._origins
        ]

    def total(self, values: Tensor, scale: int = 1) -> Tensor:
        """The sum of (T, K, h, w) views on the whole background."""
        windows = self.windows(values.shape[-2:], scale)
        whole = values.new_zeros(values.shape[1], *(max(window[axis].stop for window in windows) for axis in (0, 1)))
        for (rows, columns), value in zip(windows, values, strict=True):
            whole[:, rows, columns] += value
        return whole

    def cut(self, whole: Tensor, shape: tuple[int, ...], scale: int = 1) -> Tensor:
        return torch.stack([whole[:, rows, columns] for rows, columns in self.windows(shape, scale)])

    def mean(self, values: Tensor, weights: Tensor, scale: int = 1) -> Tensor:
        """In each view, the weighted mean of all the views of the same place."""
        whole = self.total(values * weights, scale) / self.total(weights, scale)
        return self.cut(whole, values.shape[-2:], scale)

    def from_middle(self, values: Tensor, scale: int = 1) -> Tensor:
        """Every view's values at the places in the middle view, less its margin; 0 where it has none."""
        height, width = values.shape[-2:]
        margin, (x0, y0) = GRAIN // scale, self._origins[len(values) // 2]
        shifts = [((x - x0) // scale, (y - y0) // scale) for x, y in self._origins]
        return torch.stack(
            [
                F.pad(value, (x - margin, -x - margin, y - margin, -y - margin))
                if abs(x) < width - margin and abs(y) < height - margin
                else torch.zeros_like(value[:, margin:-margin, margin:-margin])
                for value, (x, y) in zip(values, shifts, strict=True)
            ]
        )

    def camera_flow(self, nodes: Nodes, scale: int = 1) -> Tensor:
        """From the views to the frames, at the nodes, in pixels of that scale."""
        return as_flow(self.to_frame, points(nodes.shape, nodes.spacing * scale, self.to_frame.device)) / scale

    def sample(self, field: Tensor, spacing: int, nodes: Nodes, scale: int = 1) -> Tensor:
        """A field on every `spacing`-th pixel of the frames, at the views' nodes of that scale."""
        at = points(nodes.shape, nodes.spacing * scale, field.device)
        places = torch.tensordot(self.to_frame[:, :2], at, dims=1) / spacing
        return warp(field, places - pixel_grid(places), mode="nearest", padding_mode="border")

    def seen(self, flow: Tensor, scale: int = 1) -> Tensor:
        """From 1 where a dense flow leads into the frame, to 0 a pixel outside it."""
        at = pixel_grid(flow) + flow
        last = (flow.new_tensor(self.frame[::-1]).view(2, 1, 1) - 1) / scale
        return torch.minimum(at, last - at).amin(1, keepdim=True).add_(1).clamp_(0, 1)
