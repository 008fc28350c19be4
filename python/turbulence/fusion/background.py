"""What stands still: one picture of the scene behind whatever crosses it, as wide as the camera's sweep."""

from dataclasses import dataclass

import torch
from torch import Tensor

from turbkern import warp
from turbulence.fusion.stacking import CHUNK, Stack, fine_variance
from turbulence.motion.mosaic import GRAIN, Mosaic
from turbulence.motion.registration import RegistrationSettings, bend_price, build_pyramid, double_flow, flow_step
from turbulence.optics.resampling import displace
from turbulence.signal.colour import to_opponent
from turbulence.signal.filters import Nodes, luma, slopes, smooth

# The fusion network was trained with these.
_LEVELS = 3  # of the pyramid; the camera's motion has taken out what is larger
_FLAT, _EDGE = 0.3, 0.4  # the quantiles of the mismatch, everywhere and on edges, that count as usual
_OUTLIER = 8.0  # times the usual mismatch
_LEAST_SHARE = 0.5  # of the middle view, that a frame must show to count as evidence of the blur


@dataclass(frozen=True)
class Background:
    mosaic: Mosaic
    nodes: Nodes  # of a view
    picture: Tensor  # (C, Hb, Wb)
    tilt: Tensor  # (T, 2, h, w): in each view, what its frame adds to the camera's motion
    shown: Tensor  # (T, 1, h, w): how far the frame shows the background there, from 0 to 1
    registered: Tensor  # (T, C, Hv, Wv)
    weights: Tensor  # (T, 1, Hv, Wv)
    usual: Tensor  # (2,): a frame's squared mismatch where the scene is flat, and per unit of squared slope

    def as_stack(self) -> tuple[Stack, Tensor, float]:
        """The middle view as `stack_frames` would give it, and the share of its frames' pixels that stand still."""
        mosaic, spacing = self.mosaic, self.nodes.spacing
        weights = mosaic.from_middle(self.weights)
        share = weights.mean((1, 2, 3))
        kept = share >= min(_LEAST_SHARE, share.sort(descending=True).values[:3][-1].item())
        weights, middle = weights[kept], mosaic.windows(mosaic.size, 1)[len(share) // 2]
        image = self.picture[:, *middle][:, GRAIN:-GRAIN, GRAIN:-GRAIN]
        weights = weights / weights.square().mean().sqrt().clamp(min=0.3)
        deviations = to_opponent((mosaic.from_middle(self.registered)[kept] - image) * weights)
        noise = fine_variance(deviations) / max(len(deviations) - 1, 1)
        nodes = Nodes(image.shape[-2:], spacing)
        stack = Stack(image, noise, mosaic.from_middle(self.tilt, spacing)[kept], nodes)
        return stack, deviations, share[kept].mean().item()


def _usual_mismatch(mismatch: Tensor, detail: Tensor, seen: Tensor) -> Tensor:
    """The a and b for which a + b detail is the squared mismatch that air and noise leave."""
    inside = seen.flatten() >= seen.max() * 0.9
    stride = 1 + 2 * (mismatch.numel() // 40_000)
    mismatch, detail = (values.flatten()[inside][::stride] for values in (mismatch, detail))
    edges = detail >= detail.mean()
    by_detail = (mismatch[edges] / (detail[edges] + 1e-12)).nanquantile(_EDGE) if edges.any() else detail.new_zeros(())
    return torch.stack([mismatch.quantile(_FLAT) + 1e-3 * detail.mean() + 1e-12, by_detail + 1e-3])


def _agreement(mismatch: Tensor, slope: Tensor, seen: Tensor, turbulent: Tensor, nodes: Nodes) -> tuple[Tensor, Tensor]:
    """At the nodes, 1 where a (T, 1, H, W) squared mismatch is the usual one, and 0 where it is far more."""
    mismatch = smooth(nodes.mean(mismatch), 0.7)
    detail = smooth(nodes.mean(slope.square().sum(1, keepdim=True)), 1)
    usual = _usual_mismatch(mismatch, detail, nodes.mean(seen) * turbulent)
    return 1 / (1 + (mismatch / (_OUTLIER * (usual[0] + usual[1] * detail))).clamp(max=1e4) ** 3), usual


def _register(
    frames: Tensor, turbulent: Tensor, mosaic: Mosaic, settings: RegistrationSettings
) -> tuple[Tensor, Tensor, Nodes]:
    """As `register` does, but on top of the camera's motion, and blind to what disagrees with the other frames."""
    pyramid = build_pyramid(frames, settings, _LEVELS)
    grids = [
        Nodes([(side - 1) // 2**level + 1 for side in mosaic.size], settings.spacing // (2 if level else 1))
        for level in range(_LEVELS)
    ]
    tilt, shown = frames.new_zeros(len(frames), 2, *grids[-1].shape), frames.new_ones(len(frames), 1, *grids[-1].shape)
    for level in reversed(range(_LEVELS)):
        nodes, scale = grids[level], 2**level
        camera = mosaic.camera_flow(nodes, scale)
        in_views = mosaic.sample(turbulent, settings.spacing, nodes, scale)
        for _ in range(settings.steps - (level == 0)):
            flow = nodes.spread(camera + tilt)
            moved, seen = warp(pyramid[level], flow, mode="catmull_rom"), mosaic.seen(flow, scale)
            reference = mosaic.mean(moved, (seen + 1e-2) * nodes.spread(shown), scale)
            mismatch, slope = reference - moved, slopes(reference)
            shown, _ = _agreement(mismatch.square() * seen, slope, seen, in_views, nodes)
            weight = seen * nodes.spread(shown)
            variance = (weight * mismatch.square()).sum() / (weight.sum() + 1)
            price = settings.stiffness * bend_price(variance, slope, tilt, nodes)
            slope = (slope + slopes(moved)) / 2
            tilt = tilt + flow_step(tilt, slope, nodes.collect(slope * (weight * mismatch)), weight, nodes, price)
            tilt = tilt - mosaic.mean(tilt, nodes.mean(weight) + 1e-2, scale * nodes.spacing)
        if level:
            tilt, shown = (double_flow(field, nodes, grids[level - 1]) for field in (tilt, shown / 2))
    return tilt, shown, grids[0]


def find_background(frames: Tensor, camera: Tensor, turbulent: Tensor, settings: RegistrationSettings) -> Background:
    """The `turbulent` nodes (T, 1, h, w) of the frames tell how much mismatch is usual."""
    mosaic = Mosaic(camera, (frames.shape[2], frames.shape[3]))
    tilt, shown, nodes = _register(frames, turbulent, mosaic, settings)
    flow = mosaic.camera_flow(nodes) + tilt
    registered = frames.new_empty(*frames.shape[:2], *mosaic.size)
    seen = torch.empty_like(registered[:, :1])
    for start in range(0, len(frames), CHUNK):
        chunk = slice(start, start + CHUNK)
        dense = nodes.spread(flow[chunk])
        registered[chunk], seen[chunk] = displace(frames[chunk], dense), mosaic.seen(dense)
    # Colour shows things that brightness alone did not.
    reference = mosaic.mean(registered, (seen + 1e-3) * nodes.spread(shown))
    slope = slopes(luma(reference))
    mismatch = luma(reference.sub_(registered).square_()) * seen
    shown, usual = _agreement(mismatch, slope, seen, mosaic.sample(turbulent, settings.spacing, nodes), nodes)
    weights = (seen + 1e-3) * nodes.spread(shown)
    picture = mosaic.total(registered * weights) / mosaic.total(weights).clamp(min=1e-20)
    return Background(mosaic, nodes, picture, tilt, shown * nodes.mean(seen), registered, weights, usual)
