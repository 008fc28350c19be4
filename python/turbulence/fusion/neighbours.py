"""A frame's aligned neighbours and background, and the features by which the fusion network weighs them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from turbkern import warp
from turbulence.fusion.background import Background
from turbulence.fusion.tilt_candidates import TiltCandidates
from turbulence.motion.camera import as_flow, points
from turbulence.motion.tracks import Tracks, invert
from turbulence.signal.filters import differences, luma

# The fusion network was trained with these.
LAGS = (1, 2, 3, 4, 5, 6, 8, 10)  # frames, each way; more average more noise away, and take longer
_NEAR = 4  # frames within which the neighbours make up the consensus
NEIGHBOUR_FEATURES = 9


@dataclass(frozen=True)
class Neighbours:
    """The first is the background, and the second the frame itself."""

    pictures: Tensor  # (V - 1, C, H, W): all but the background, in the frame's own geometry
    background: Tensor  # (C, Hv, Wv): the frame's view of it
    features: Tensor  # (V, NEIGHBOUR_FEATURES, h, w)
    present: Tensor  # (V, 1, h, w): 0 where a neighbour saw nothing


def through_view(to_view: Tensor, flow: Tensor, spacing: int) -> Tensor:
    """A flow (N, 2, h, w) within frames, carried on into their views of the background."""
    at = points(flow.shape[-2:], spacing, flow.device)
    return as_flow(to_view, at) + torch.einsum("nij,njhw->nihw", to_view[:, :2, :2], flow)


def align_neighbours(
    frames: Tensor,
    tracks: Tracks,
    background: Background,
    candidates: TiltCandidates,
    unit: Tensor,
    chosen: Sequence[int],
) -> Iterator[Neighbours]:
    """For each chosen frame. `unit` is the frames' mean squared slope."""
    nodes, (count, _, height, width) = tracks.nodes, frames.shape
    at = points(nodes.shape, nodes.spacing, frames.device)[:2]
    lasts = frames.new_tensor([background.mosaic.size[::-1], (width, height)])[..., None, None] - 1  # of view and frame
    links: list[list[tuple[int, Tensor]]] = [[(0, frames.new_zeros(3, *nodes.shape))] for _ in frames]
    for lag, span, flows, round_trips in tracks.chains(max(LAGS)):
        if abs(lag) in LAGS:
            for index, link in zip(range(count)[span], torch.cat([flows, round_trips], 1), strict=True):
                links[index].append((lag, link))
    to_background = through_view(candidates.to_view, invert(candidates.local[:, 0], nodes), nodes.spacing)
    windows = background.mosaic.windows(background.mosaic.size, 1)

    def level(energy: Tensor) -> Tensor:
        return torch.log(energy / unit + 1e-3)

    for index in chosen:
        lags, found = zip(*links[index], strict=True)
        flow, round_trip = torch.stack([found[0], *found]).split([2, 1], 1)
        flow[0] = to_background[index]
        view = background.picture[:, *windows[index]]
        dense, pictures = nodes.spread(flow), frames.new_empty(len(flow), *frames.shape[1:])
        for picture, source, way in zip(pictures, [view, *(frames[index + lag] for lag in lags)], dense, strict=True):
            picture[:] = warp(source[None], way[None], mode="catmull_rom")[0]

        bounds = torch.stack([lasts[0], *[lasts[1]] * len(lags)])
        place = at.minimum(lasts[1]) + flow
        present = (1 + torch.minimum(place, bounds - place).amin(1, keepdim=True)).clamp(0, 1)
        grey = luma(pictures)
        distance = frames.new_tensor([-1, *map(abs, lags)]).view(-1, 1, 1, 1).expand_as(round_trip)
        consensus = torch.stack([one for one, lag in zip(grey[1:], lags, strict=True) if abs(lag) <= _NEAR]).mean(0)
        coarse = nodes.mean(grey)
        features = [
            level(nodes.mean(luma((pictures - pictures[1]).square_()))),
            level((coarse - coarse[1]).square()),
            level(nodes.mean((grey - grey[0]).square_())),
            level(nodes.mean((grey - consensus).square_())),
            level(nodes.mean(differences(grey).square_().sum(0))),
            torch.log(round_trip + 0.01),
            distance.clamp(min=0).sqrt(),
            (distance == 0).float(),
            (distance < 0).float(),
        ]
        yield Neighbours(pictures[1:], view, torch.cat(features, 1), present)
