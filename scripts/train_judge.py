"""Train the judge of video on simulated films: `python scripts/train_judge.py`."""

from pathlib import Path

import torch
from torch import Tensor
from training import Example, optimise, pick
from video_examples import lay_on, load_video_examples

from turbulence.convrt.judge import WEIGHTS, Judge
from turbulence.convrt.steadying import carry_out
from turbulence.fitting.filters import Nodes, luma, smooth
from turbulence.fitting.spectra import Canvas
from turbulence.fitting.stacking import fine_variance
from turbulence.networks import save_weights

STEPS, CLIPS_A_STEP = 5000, 3
BORDER = 3
FLICKER = 0.3  # the price of an error that changes from one frame to the next


def steadied(judge: Judge, example: Example, pair: slice, grey: bool = False) -> tuple[Tensor, Tensor]:
    """Some of an example's frames, and their log noise."""
    place, clues, present, camera, local, to_view, witnesses, background = (
        example[name][pair].float()
        for name in ("place_clues", "clues", "present", "camera", "local", "to_view", "witnesses", "background")
    )
    if grey:
        witnesses, background = luma(witnesses), luma(background)
    nodes = Nodes(witnesses.shape[-2:], 4, place.device)
    clip = example["clip_clues"].expand(len(place), -1)
    if judge.training:  # with so few clips, exact figures would tell which one it is
        clip = clip + 0.25 * judge.clip.spread * torch.randn(clip.shape[1])
    verdict = judge(clip, place, clues, present)
    frames, _, log_noise = carry_out(verdict, camera, local, to_view, witnesses, background, nodes)
    return frames, nodes.spread(log_noise)


def losses(judge: Judge, example: Example, pair: slice) -> Tensor:
    """The log error after a mild Wiener filter, that of its change from frame to frame, and the noise's misfit."""
    frames, log_noise = steadied(judge, example, pair, grey=True)
    truth, canvas = luma(example["truth"][pair].float()), Canvas(frames.shape[-2:], frames.device)
    mtf = example["frames_mtf"].clone()
    mtf[:2] = 1
    gain = canvas.gain(mtf.cummin(0).values)

    def filtered(pictures: Tensor, gain: Tensor) -> Tensor:
        return canvas.crop(canvas.filter(canvas.embed(pictures), gain))

    soft = canvas.crop(canvas.filter(canvas.extend(truth), gain))
    inner = torch.zeros_like(truth)
    inner[..., BORDER:-BORDER, BORDER:-BORDER] = 1
    error = filtered((frames - soft) * smooth(inner, 1), (gain + 0.05) / (gain**2 + 0.15**2)) / example["unit"].sqrt()
    with torch.no_grad():
        stray = frames - lay_on(soft, torch.zeros_like(soft).expand(-1, 2, -1, -1), frames)
        noise = torch.stack([fine_variance(one[None]) for one in stray]) / example["unit"] + 1e-4
    misfit = (log_noise - noise.log()).square().mean()
    return torch.stack([(error.square().mean() + 0.05).log(), (error.diff(dim=0).square().mean() + 0.05).log(), misfit])


def train(examples: list[Example], steps: int = STEPS) -> Judge:
    torch.manual_seed(0)
    judge = Judge()
    samples = {judge.clip: torch.stack([one["clip_clues"] for one in examples])}
    for scale, name in (judge.place, "place_clues"), (judge.witness, "clues"):
        samples[scale] = torch.cat([one[name][0, ..., ::8, ::8].movedim(-3, -1).flatten(0, -2) for one in examples])
    for scale, clues in samples.items():
        scale.centre.copy_(clues.float().mean(0))
        scale.spread.copy_(clues.float().std(0).clamp(min=0.05))

    def loss() -> Tensor:
        first = 2 * int(torch.randint(2, ()))
        parts = torch.stack([losses(judge, one, slice(first, first + 2)) for one in pick(examples, CLIPS_A_STEP)])
        return parts.sum(0) @ torch.tensor([1, FLICKER, 0.05])

    optimise(judge, loss, steps, (6e-3, 6e-3), decay=0.05)
    return judge.eval()


if __name__ == "__main__":
    save_weights(train(load_video_examples()), Path(str(WEIGHTS)))
