"""The motion that a whole frame shares, as (T, 3, 3) affine maps from the middle frame's pixels to each frame's."""

import torch
from torch import Tensor

from turbulence.motion.tracks import Tracks
from turbulence.signal.filters import ramp

# The fusion network was trained with these.
_MOST_STRAIN = 0.1  # from one frame to the next
_ROUNDS = 6  # of reweighting
_OUTLIER = 4.0  # times the median squared miss, at which a node has a quarter of its weight

_PLAIN = (5, 8)  # standard errors, over which a drift comes to be believed
_FLEETING = (0.4, 0.2)  # a jitter's correlation from one frame to the next, over which it comes to count as new


def points(shape: tuple[int, ...], spacing: int, device: torch.device) -> Tensor:
    """x, y and 1 at every node of a grid: (3, h, w)."""
    rows, columns = (spacing * torch.arange(count, dtype=torch.float32, device=device) for count in shape)
    x, y = torch.meshgrid(columns, rows, indexing="xy")
    return torch.stack([x, y, torch.ones_like(x)])


def as_flow(maps: Tensor, at: Tensor) -> Tensor:
    """How far (..., 3, 3) maps move (3, h, w) points: (..., 2, h, w)."""
    return torch.tensordot(maps[..., :2, :] - torch.eye(2, 3).to(maps), at, dims=1)


def follow_camera(tracks: Tracks, detail: Tensor) -> Tensor:
    """Fitted to the motion of most of the `detail` (T, 1, h, w), so that things that cross the scene don't sway it."""
    flow = tracks.forward.flatten(2)
    if not len(flow):
        return torch.eye(3).to(flow)[None]
    at = points(tracks.nodes.shape, tracks.nodes.spacing, flow.device).flatten(1)
    centre, radius = at[:2].mean(1, keepdim=True), at[:2].std()
    basis = torch.cat([(at[:2] - centre) / radius, at[2:]])
    trust = (detail / (detail + detail.flatten().median() + 1e-12))[:-1].flatten(2) + 1e-3
    fitted = flow.quantile(0.5, 2, keepdim=True)
    for _ in range(_ROUNDS):
        miss = (flow - fitted).square().sum(1, keepdim=True)
        weighted = basis * trust / (1 + miss / (_OUTLIER * miss.quantile(0.5, 2, keepdim=True) + 1e-3)) ** 2
        fit = torch.linalg.solve(weighted @ basis.T + 1e-6 * torch.eye(3).to(flow), weighted @ flow.mT).mT
        fitted = fit @ basis
    strain = (fit[..., :2] / radius).clamp(-_MOST_STRAIN, _MOST_STRAIN)
    steps = torch.eye(3).to(flow).repeat(len(flow), 1, 1)
    steps[:, :2] += torch.cat([strain, fit[..., 2:] - strain @ centre], 2)
    maps = [torch.eye(3).to(flow)]
    for step in steps:
        maps.append(step @ maps[-1])
    return torch.stack(maps) @ maps[len(maps) // 2].inverse()


def to_shaky(camera: Tensor, path: Tensor) -> Tensor:
    """The maps from the frames of a camera that follows a smoother `path` to those of this one."""
    return camera @ torch.linalg.pinv(path.double()).float()


def with_plain_drift(camera: Tensor, still: Tensor, steady: Tensor, centre: Tensor) -> Tensor:
    """The camera's `still` path, with those parts of its `steady` one that stand far out of a fleeting jitter.

    Each axis and each strain is decided alone, so a shake along one hides no drift along another. `centre` is x, y, 1.
    """
    about = torch.eye(3, device=camera.device)
    about[:, 2] = centre
    drift, jitter = (steady - still) @ about, (camera - steady) @ about
    energy = jitter.square().sum(0) + 1e-12
    lasting = ((jitter[1:] * jitter[:-1]).sum(0) / energy).clamp(0, 0.9)
    score = (drift.square().sum(0) / energy * len(camera) * (1 - lasting) / (1 + lasting)).sqrt()  # Student's t
    return still + (ramp(score, *_PLAIN) * ramp(lasting, *_FLEETING) * drift) @ torch.linalg.inv_ex(about).inverse
