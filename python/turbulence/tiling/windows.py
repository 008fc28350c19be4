"""Overlapping runs of frames, and the joins between their results."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from turbkern import warp
from turbulence.motion.optical_flow import inverse_search
from turbulence.motion.registration import RegistrationSettings, register
from turbulence.optics.resampling import displace
from turbulence.signal.filters import Nodes, luma, smooth
from turbulence.tiling.tiles import TileSettings, spans, split, stitch

# Registered in blocks, which bounds the memory.
_BLOCKS = TileSettings(size=288, overlap=40)
_SPACING = 4  # pixels between the nodes of the warp that is carried on


@dataclass(frozen=True)
class WindowSettings:
    length: int = 30
    """The most frames in a window. It bounds a method's memory, and how many frames it can average."""
    longest_whole: int = 36
    """A shot of up to this many frames is one window all the same, since two would be short."""
    overlap: int = 5
    """Frames that two windows share, over which one turns into the other."""
    memory: int = 4
    """The geometry is a running mean over this many windows. Fewer let the background breathe."""
    reach: float = 100.0
    """Pixels. What has moved this far has been seen through other air, and owes little to earlier windows."""
    registration: RegistrationSettings = RegistrationSettings(steps=3)  # noqa: RUF009 (frozen)


def split_in_time(count: int, settings: WindowSettings) -> list[slice]:
    """The windows of a shot."""
    return [slice(0, count)] if count <= settings.longest_whole else spans(count, settings.length, settings.overlap)


def join(tail: Tensor, window: Tensor, joined: int, settings: WindowSettings, device: torch.device) -> Iterator[Tensor]:
    """A window's (T, C, H, W) frames in [0, 1], one at a time on `device`, in the geometry of the frames before.

    `tail` is the same as its first few frames, as the `joined` windows before it made them. Each window has its own
    frames' mean tilt, so the two differ by a smooth warp. That warp is measured, moves on with the scene, and gives
    way slowly to this window's geometry. Whatever else differs is morphed over the overlap.
    """
    nodes, shared = Nodes(window.shape[-2:], _SPACING), len(tail)
    area = nodes.collect(torch.ones(window.shape[-2:], device=device))
    given_up = 1 / min(joined + 1, settings.memory)
    carried, before = torch.zeros(2, *nodes.shape, device=device), None
    for index, frame in enumerate(frame.to(device) for frame in window):
        small = nodes.collect(luma(frame)[0]) / area
        if before is not None:
            motion = _motion(small, before)
            carried = warp(carried[None], motion[None], "bilinear", "border")[0]
            carried = carried * torch.exp(-smooth(torch.hypot(*motion), 2) * _SPACING / settings.reach)
        before = small
        if index < shared:
            earlier = tail[index].to(device)
            gap = _gap(earlier, frame, settings.registration)
            carried = carried.lerp(smooth(nodes.collect(gap) / area, 1), 1 / (index + 1))
            share = (index + 1) / (shared + 1)
            flow = gap.lerp(nodes.spread(carried), share)
            yield _displaced(earlier, flow - gap).lerp(_displaced(frame, flow), share)
        else:
            left = 1 - given_up * (index + 1 - shared) / (len(window) - shared)
            yield _displaced(frame, nodes.spread(left * carried))


def _displaced(picture: Tensor, flow: Tensor) -> Tensor:
    return displace(picture[None], flow[None])[0]


def _gap(fixed: Tensor, moving: Tensor, settings: RegistrationSettings) -> Tensor:
    """The small flow (2, H, W) that lays one (C, H, W) picture on another."""
    pair, blocks = torch.stack([fixed, moving]), split(fixed.shape[-2:], _BLOCKS)
    registered = (register(block.of(pair), settings) for block in blocks)
    return stitch(blocks, (nodes.spread(flows[1] - flows[0]) for flows, nodes in registered), _BLOCKS)


def _motion(now: Tensor, before: Tensor) -> Tensor:
    """Roughly where each point of an (h, w) picture was, however far it has come: (2, h, w)."""
    pair = (torch.stack([now, before]).clamp(0, 1) * 255).round().byte().cpu().numpy()
    return torch.from_numpy(inverse_search(pair[0], pair[1], 0)).permute(2, 0, 1).to(now)
