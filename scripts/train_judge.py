"""Train the judge of video on simulated films: `python scripts/train_judge.py`."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor
from training import Example, optimise, pick
from video_examples import lay_on, load_video_examples

from turbulence.convrt.judge import WEIGHTS, Judge, Verdict
from turbulence.convrt.steadying import carry_out
from turbulence.fitting.filters import Nodes, luma, smooth
from turbulence.fitting.spectra import Canvas
from turbulence.fitting.stacking import fine_variance
from turbulence.networks import save_weights

STEPS, CLIPS_A_STEP = 13_000, 3
BORDER = 3
FLICKER = 0.3  # the price of an error that changes from one frame to the next


def judged(judge: Judge, example: Example, pair: slice) -> Verdict:
    place, clues, present = (example[name][pair].float() for name in ("place_clues", "clues", "present"))
    clip = example["clip_clues"].expand(len(place), -1)
    if judge.training:  # with so few clips, exact figures would tell which one it is
        clip = clip + 0.25 * judge.clip.spread * torch.randn(clip.shape[1])
    return judge(clip, place, clues, present)


def steadied(verdict: Verdict, example: Example, pair: slice) -> tuple[Tensor, Tensor]:
    """Some of an example's frames, and their log noise."""
    parts = [example[name][pair].float() for name in ("camera", "local", "to_view", "witnesses", "background")]
    nodes = Nodes(example["truth"].shape[-2:], 4)
    frames, _, log_noise = carry_out(verdict, *parts, nodes)
    return frames, nodes.spread(log_noise)


def losses(judge: Judge, example: Example, pair: slice) -> Tensor:
    """Log errors after a mild Wiener filter: of the geometry, of its flicker, and of the picture. Then the noise's.

    The witnesses answer only for the picture, against a truth that is laid on it. They would otherwise learn to blur
    wherever the tilt is unknown.
    """
    verdict = judged(judge, example, pair)
    grey = example | {name: luma(example[name][pair].float()) for name in ("witnesses", "background", "truth")}
    grey |= {name: example[name][pair] for name in ("camera", "local", "to_view")}
    fixed = {name: value.detach() for name, value in vars(verdict).items()}
    placed, _ = steadied(replace(verdict, witnesses=fixed["witnesses"]), grey, slice(None))
    weighed = Verdict(**fixed | {"witnesses": verdict.witnesses, "log_noise": verdict.log_noise})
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


def train(examples: list[Example], steps: int = STEPS) -> Judge:
    torch.manual_seed(0)
    judge = Judge()
    samples = {judge.clip: torch.stack([one["clip_clues"] for one in examples])}
    for scale, name in (judge.place, "place_clues"), (judge.witness, "clues"):
        samples[scale] = torch.cat([one[name][0, ..., ::8, ::8].movedim(-3, -1).flatten(0, -2) for one in examples])
    for scale, clues in samples.items():
        scale.adapt(clues)

    def loss() -> Tensor:
        first = 2 * int(torch.randint(2, ()))
        parts = torch.stack([losses(judge, one, slice(first, first + 2)) for one in pick(examples, CLIPS_A_STEP)])
        return parts.sum(0) @ torch.tensor([1, FLICKER, 1, 0.05])

    optimise(judge, loss, steps, (6e-3, 6e-3), decay=0.05)
    return judge.eval()


if __name__ == "__main__":
    save_weights(train(load_video_examples()), Path(str(WEIGHTS)))
