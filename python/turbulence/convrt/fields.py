"""ConVRT's video: one canonical picture of features, seen through a deformation of low rank in time."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from turbkern import factored_sample, node_count, warp
from turbulence.networks import perceptron
from turbulence.optics.resampling import pixel_grid
from turbulence.signal.filters import Nodes


@dataclass(frozen=True)
class FieldShape:
    deformation_features: int = 16
    """Q."""
    plane_spacing: int = 16
    """Pixels between the deformation plane's nodes."""
    line_spacing: int = 12
    """The most frames between the time line's nodes."""
    query_pixels: int = 8
    query_frames: int = 6
    """The deformation's MLP runs on a lattice this fine, and its outputs are linear in between. Asked about every
    frame, it learns each one's shimmer in a long fit."""
    warp_unit: float = 2.0
    """Pixels for each unit of that MLP's output. More reaches further, and jitters."""
    deformation_width: int = 32
    hidden_features: int = 2
    content_features: int = 6
    content_width: int = 16


class DeformationField(nn.Module):
    """V(x, y, t) = M(x, y) * u(t), equation 1, and the MLP that turns it into a warp and hidden features."""

    def __init__(self, count: int, size: torch.Size, shape: FieldShape, device: torch.device) -> None:
        super().__init__()
        features, width = shape.deformation_features, shape.deformation_width
        times, moments = (math.ceil((count - 1) / gap) + 1 for gap in (shape.line_spacing, shape.query_frames))
        # V starts nearly even in space and varied in time. From other starts the fit is slow to find any motion.
        self.plane = nn.Parameter(0.1 + 0.01 * torch.randn(features, *node_count(size, shape.plane_spacing)))
        self.line = nn.Parameter(1 + torch.randn(features, times))
        head = nn.Linear(width, 2 + shape.hidden_features)
        head.weight.data[:2], head.bias.data[:2] = 0, 0  # no warp at first
        self.mlp = nn.Sequential(
            *(nn.Linear(features, width), nn.LayerNorm(width), nn.ReLU()),
            *(nn.Linear(width, width), nn.LayerNorm(width), nn.ReLU()),
            head,
        )

        self._nodes, self._unit = Nodes(size, shape.query_pixels), shape.warp_unit
        y, x = (torch.arange(n, device=device) * shape.query_pixels / shape.plane_spacing for n in self._nodes.shape)
        t, y, x = torch.meshgrid(torch.linspace(0, times - 1, moments, device=device), y, x, indexing="ij")
        self._lattice = torch.stack([x, y, t], -1)
        self._moments = torch.linspace(0, moments - 1, count, device=device)  # each frame's place in the lattice

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """The warp (N, 2, H, W) in pixels and the hidden features (N, F, H, W) of the frames with those numbers."""
        moment = self._moments[frames]
        around = self._lattice[torch.stack([moment.floor(), moment.ceil()]).long()]
        before, after = self.mlp(factored_sample(self.plane, self.line, around)).movedim(-1, 2)
        outputs = before.lerp(after, moment.frac()[:, None, None, None])
        return self._nodes.spread(outputs[:, :2] * self._unit), self._nodes.spread(outputs[:, 2:])


class ContentField(nn.Module):
    """Features at each pixel of the canonical picture, and the MLP that turns them into colours."""

    def __init__(self, start: Tensor, shape: FieldShape) -> None:
        """It begins by showing `start` (C, H, W): the first features are its colours, which bypass the MLP too."""
        super().__init__()
        self._channels = len(start)
        rest = 0.01 * torch.randn(shape.content_features - len(start), *start.shape[1:])
        self.plane = nn.Parameter(torch.cat([start, rest.to(start)])[None])
        width = shape.content_width
        self.mlp = perceptron(shape.content_features + shape.hidden_features, width, len(start), activation=nn.ReLU)
        for parameter in self.mlp[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, flow: Tensor, hidden: Tensor) -> Tensor:
        features = warp(self.plane, flow, mode="catmull_rom")
        return features[:, : self._channels] + self.mlp(torch.cat([features, hidden], 1).movedim(1, -1)).movedim(-1, 1)


def _canonical_mean(frames: Tensor, motion: Tensor) -> tuple[Tensor, Tensor]:
    """The frames' mean where `motion` puts them, on a canvas that holds them all, and the flow onto that canvas."""
    places = pixel_grid(motion) + motion
    first, last = places.amin((0, 2, 3)).floor(), places.amax((0, 2, 3)).ceil()
    flow = motion - first[:, None, None]
    canvas = frames.new_zeros(1, frames.shape[1] + 1, *(last - first + 1).int().flip(0).tolist(), requires_grad=True)
    with torch.enable_grad():  # the warp's transpose adds each pixel to where it belongs
        (sums,) = torch.autograd.grad(
            warp(canvas, flow, "bilinear"), canvas, F.pad(frames, (0, 0, 0, 0, 0, 1), value=1)
        )
    return sums[0, :-1] / sums[0, -1].clamp(min=1e-6), flow


class VideoField(nn.Module):
    """Both fields, which start as the mean of (T, C, H, W) frames; `motion` (T, 2, H, W) is added to the warp."""

    def __init__(self, frames: Tensor, shape: FieldShape, seed: int, motion: Tensor | None = None) -> None:
        super().__init__()
        # In these units a step means the same for a dim clip as for a bright one.
        self._level = frames.mean((0, 2, 3))[:, None, None]
        self.contrast = (frames - self._level).square().mean().sqrt() + 1e-4
        frames = (frames - self._level) / self.contrast
        self._motion: Tensor | None
        start, self._motion = (frames.mean(0), None) if motion is None else _canonical_mean(frames, motion)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.deformation = DeformationField(len(frames), frames.shape[-2:], shape, frames.device)
            self.content = ContentField(start, shape)
        self.to(frames.device)

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """The frames with those numbers (N,), and their predicted warps."""
        shift, hidden = self.deformation(frames)
        flow = shift if self._motion is None else shift + self._motion[frames]
        return self._level + self.contrast * self.content(flow, hidden), shift
