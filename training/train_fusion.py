"""The stage that trains the fusion network of video, on simulated films."""

from dataclasses import replace

import torch
from torch import Tensor

from training.examples import lay_on
from training.fusion_examples import load_fusion_examples
from training.runs import Example, Run, pick
from turbulence.fusion.network import FusionNetwork, FusionWeights
from turbulence.fusion.stacking import fine_variance
from turbulence.fusion.steadying import fuse
from turbulence.signal.filters import Nodes, luma, smooth
from turbulence.signal.spectra import Canvas

STEPS, CLIPS_A_STEP = 13_000, 3
BORDER = 3
FLICKER = 0.3  # the price of an error that changes from one frame to the next


def weigh(network: FusionNetwork, example: Example, pair: slice) -> FusionWeights:
    place, features, present = (example[name][pair].float() for name in ("place_features", "features", "present"))
    clip = example["clip_features"].expand(len(place), -1)
    if network.training:  # with so few clips, exact figures would tell which one it is
        clip = clip + 0.25 * network.clip.spread * torch.randn_like(clip[0])
    return network(clip, place, features, present)


def steadied(weights: FusionWeights, example: Example, pair: slice) -> tuple[Tensor, Tensor]:
    """Some of an example's frames, and their log noise."""
    parts = [example[name][pair].float() for name in ("camera", "local", "to_view", "neighbours", "background")]
    nodes = Nodes(example["truth"].shape[-2:], 4)
    frames, _, log_noise = fuse(weights, *parts, nodes)
    return frames, nodes.spread(log_noise)


def losses(network: FusionNetwork, example: Example, pair: slice) -> Tensor:
    """Log errors after a mild Wiener filter: of the geometry, of its flicker, and of the picture. Then the noise's.

    The neighbours answer only for the picture, against a truth that is laid on it. They would otherwise learn to blur
    wherever the tilt is unknown.
    """
    weights = weigh(network, example, pair)
    grey = example | {name: luma(example[name][pair].float()) for name in ("neighbours", "background", "truth")}
    grey |= {name: example[name][pair] for name in ("camera", "local", "to_view")}
    fixed = {name: value.detach() for name, value in vars(weights).items()}
    placed, _ = steadied(replace(weights, neighbours=fixed["neighbours"]), grey, slice(None))
    weighed = FusionWeights(**fixed | {"neighbours": weights.neighbours, "log_noise": weights.log_noise})
    frames, log_noise = steadied(weighed, grey, slice(None))

    canvas, mtf = Canvas(frames.shape[-2:], frames.device), example["frames_mtf"].clone()
    mtf[:2] = 1
    gain = canvas.gain(mtf.cummin(0).values)
    soft = canvas.crop(canvas.filter(canvas.extend(grey["truth"]), gain))
    stray = frames - lay_on(soft, torch.zeros_like(soft).expand(-1, 2, -1, -1), frames.detach())
    inner = torch.zeros_like(soft)
    inner[..., BORDER:-BORDER, BORDER:-BORDER] = 1
    errors = canvas.embed(torch.stack([placed - soft, stray]) * smooth(inner, 1)) / example["unit"].sqrt()
    geometry, picture = canvas.crop(canvas.filter(errors, (gain + 0.05) / (gain**2 + 0.15**2)))
    noise = torch.stack([fine_variance(one[None]) for one in stray.detach()]) / example["unit"] + 1e-4
    logs = [(error.square().mean() + 0.05).log() for error in (geometry, geometry.diff(dim=0), picture)]
    return torch.stack([*logs, (log_noise - noise.log()).square().mean()])


def train(run: Run) -> FusionNetwork:
    examples, network = load_fusion_examples(run), FusionNetwork()
    samples = {network.clip: torch.stack([one["clip_features"] for one in examples])}
    for scale, name in (network.place, "place_features"), (network.neighbour, "features"):
        samples[scale] = torch.cat([one[name][0, ..., ::8, ::8].movedim(-3, -1).flatten(0, -2) for one in examples])
    for scale, features in samples.items():
        scale.adapt(features)

    def loss() -> Tensor:
        first = 2 * int(torch.randint(2, ()))
        clips = ({name: part.to(run.device) for name, part in one.items()} for one in pick(examples, CLIPS_A_STEP))
        parts = torch.stack([losses(network, one, slice(first, first + 2)) for one in clips])
        return parts.sum(0) @ parts.new_tensor([1, FLICKER, 1, 0.05])

    run.optimise("fusion", network.to(run.device), loss, STEPS, (6e-3, 6e-3), decay=0.05)
    return network.eval()
