"""Train the deconvolver on drawn scenes: `python -m training.train_deconvolution`.

Its denoiser first learns white noise, which is cheap. Then the whole is trained on simulated footage: stacks, and
frames that the fusion network has steadied.
"""

import math
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from rich.progress import track
from torch import Tensor

from training import train_estimator, train_fusion
from training.examples import load_examples
from training.loop import Example, optimise, pick
from training.scenes import draw_scene
from training.video_examples import lay_on, load_video_examples
from turbulence.deblur.deconvolution import WEIGHTS, Deconvolver
from turbulence.deblur.denoiser import HINTS, Denoiser
from turbulence.deblur.estimator import Estimator
from turbulence.fusion.network import trained_network
from turbulence.fusion.stacking import contrast_of
from turbulence.networks import save_weights
from turbulence.signal.colour import to_opponent

NOISE_STEPS, NOISE_BATCH, NOISE_PATCH = 24_000, 12, 48
STACK_STEPS, STACK_BATCH, STACK_PATCH = 40_000, 3, 72
QUICK_SHARE = 0.12
REGRET = 2.0


def patch(pictures: Tensor, size: int) -> Tensor:
    y, x = (int(torch.randint(side - size + 1, ())) for side in pictures.shape[-2:])
    cut = pictures[..., y : y + size, x : x + size].rot90(int(torch.randint(4, ())), (-2, -1))
    return cut.mT if torch.rand(()) < 0.5 else cut


def learn_noise(denoiser: Denoiser) -> None:
    random = np.random.default_rng(0)
    scenes = np.stack([draw_scene(random, 160) for _ in track(range(2500), "Scenes")])
    opponent = to_opponent(torch.from_numpy(scenes).permute(0, 3, 1, 2))

    @torch.autocast("cpu", torch.bfloat16)
    def loss() -> Tensor:
        clean = torch.stack(
            [patch(opponent[index], NOISE_PATCH) for index in torch.randint(len(scenes), (NOISE_BATCH,))]
        )
        sigma = 0.01 * torch.exp(torch.rand(NOISE_BATCH, 1, 1, 1) ** 0.8 * math.log(35))
        noisy = clean + sigma * torch.randn_like(clean)
        clean[: NOISE_BATCH // 4, 1:] = noisy[: NOISE_BATCH // 4, 1:] = 0  # a quarter are grey
        denoised, _ = denoiser(noisy, F.pad(4 * sigma.expand_as(noisy[:, :1]), (0, 0, 0, 0, 0, HINTS - 1)))
        return (((denoised - clean) / sigma).square().mean((1, 2, 3)) + 0.01).log().mean()

    optimise(denoiser, loss, NOISE_STEPS, (2e-3, 1e-2))


@torch.no_grad()
def as_stacks(film: Example) -> Example:
    """Two of a film's steadied frames, in the form of a still's stack."""
    pair = slice(None, None, 2)
    frames, log_noise = train_fusion.steadied(
        train_fusion.weigh(trained_network(torch.device("cpu")), film, pair), film, pair
    )
    truth = lay_on(film["truth"][pair].float(), torch.zeros_like(log_noise).expand(-1, 2, -1, -1), frames)
    noise = log_noise.exp() * film["unit"] * film["by_channel"]
    pictures = torch.stack([to_opponent(frames), noise, to_opponent(truth)], 1)
    return {"pictures": pictures, "contrast": contrast_of(frames), "mtf": film["mtf"]}


def estimate_blurs(examples: list[Example]) -> None:
    """Each half's blur is estimated by a network that saw only the other half, so that its errors are honest."""
    for half in (0, 1):
        estimator = train_estimator.train(examples[1 - half :: 2], Estimator(members=2))
        for example in examples[half::2]:
            example["mtf"] = estimator(example["features"][None])[0]


def learn_stacks(model: Deconvolver, stills: list[Example], films: list[Example], steps: int = STACK_STEPS) -> None:
    frames = [one | {"pictures": pictures} for one in map(as_stacks, films) for pictures in one["pictures"]]
    large = [example for example in stills + frames if example["pictures"].shape[-1] >= STACK_PATCH]
    pools = [[example for example in large if example["pictures"].shape[1] == channels] for channels in (1, 3)]

    @torch.autocast("cpu", torch.bfloat16)
    def loss() -> Tensor:
        batch = pick(pools[int(torch.rand(()) < 0.45)], STACK_BATCH)
        blurred, variance, truth = torch.stack([patch(example["pictures"], STACK_PATCH) for example in batch], 1)
        mtf, contrast = (torch.stack([example[name] for example in batch]) for name in ("mtf", "contrast"))
        sharp = model(blurred, variance, mtf, contrast.view(-1, 1, 1, 1), quick=bool(torch.rand(()) < QUICK_SHARE))
        errors = ((torch.stack([sharp, blurred]) - truth).square().mean((2, 3, 4)) + 5e-5).log()
        return train_estimator.with_regret(*errors, REGRET)

    optimise(model, loss, steps, (1e-3, 5e-3))


if __name__ == "__main__":
    stills, films = load_examples(), load_video_examples()
    estimate_blurs(stills + films)
    torch.manual_seed(0)
    deconvolver = Deconvolver()
    learn_noise(deconvolver.denoiser)
    learn_stacks(deconvolver, stills, films)
    save_weights(deconvolver, Path(str(WEIGHTS)))
