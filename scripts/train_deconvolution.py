"""Train the deconvolver on drawn scenes: `python scripts/train_deconvolution.py`.

Its denoiser first learns white noise, which is cheap. Then the whole is trained on stacks of simulated footage.
"""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import train_calibration
from examples import load_examples
from rich.progress import track
from scenes import draw_scene
from torch import Tensor, nn

from turbulence.fitting.colour import to_opponent
from turbulence.fitting.deconvolution import WEIGHTS, Deconvolver
from turbulence.fitting.denoiser import HINTS, Denoiser
from turbulence.networks import save_weights

NOISE_STEPS, NOISE_BATCH, NOISE_PATCH = 24_000, 12, 48
STACK_STEPS, STACK_BATCH, STACK_PATCH = 12_000, 3, 72


def optimise(model: nn.Module, loss: Callable[[], Tensor], steps: int, rate: float) -> None:
    kernels = [parameter for parameter in model.parameters() if parameter.ndim == 4]
    matrices = [kernel.detach().flatten(1) for kernel in kernels]  # Muon takes matrices; these share the memory
    optimizers = [
        torch.optim.Muon(matrices, lr=rate, weight_decay=0.02, ns_steps=4, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam([{"params": [parameter for parameter in model.parameters() if parameter.ndim < 4]}], 5 * rate),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(one, lambda step: min(step / 100, 1 - step / steps)) for one in optimizers
    ]
    for _ in track(range(steps), "Training"):
        model.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            value = loss()
        value.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 2.0)
        for matrix, kernel in zip(matrices, kernels, strict=True):
            matrix.grad = kernel.grad.flatten(1)
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            schedule.step()


def patch(pictures: Tensor, size: int) -> Tensor:
    y, x = (int(torch.randint(side - size + 1, ())) for side in pictures.shape[-2:])
    cut = pictures[..., y : y + size, x : x + size].rot90(int(torch.randint(4, ())), (-2, -1))
    return cut.mT if torch.rand(()) < 0.5 else cut


def learn_noise(denoiser: Denoiser) -> None:
    random = np.random.default_rng(0)
    scenes = np.stack([draw_scene(random, 160) for _ in track(range(2500), "Scenes")])
    opponent = to_opponent(torch.from_numpy(scenes).permute(0, 3, 1, 2))

    def loss() -> Tensor:
        clean = torch.stack(
            [patch(opponent[index], NOISE_PATCH) for index in torch.randint(len(scenes), (NOISE_BATCH,))]
        )
        sigma = 0.01 * torch.exp(torch.rand(NOISE_BATCH, 1, 1, 1) ** 0.8 * math.log(35))
        noisy = clean + sigma * torch.randn_like(clean)
        clean[: NOISE_BATCH // 4, 1:] = noisy[: NOISE_BATCH // 4, 1:] = 0  # a quarter are grey
        denoised, _ = denoiser(noisy, F.pad(4 * sigma.expand_as(noisy[:, :1]), (0, 0, 0, 0, 0, HINTS - 1)))
        return (((denoised - clean) / sigma).square().mean((1, 2, 3)) + 0.01).log().mean()

    optimise(denoiser, loss, NOISE_STEPS, 2e-3)


def learn_stacks(model: Deconvolver, examples: list[dict[str, Tensor]]) -> None:
    # Each half's blur is estimated by a network that saw only the other half, so that its errors are honest.
    for half in (0, 1):
        estimator = train_calibration.train(examples[1 - half :: 2])
        for example in examples[half::2]:
            example["mtf"] = estimator(example["evidence"][None])[0].mean(0)
    large = [example for example in examples if example["pictures"].shape[-1] >= STACK_PATCH]
    pools = [[example for example in large if example["pictures"].shape[1] == channels] for channels in (1, 3)]

    def loss() -> Tensor:
        pool = pools[int(torch.rand(()) < 0.45)]
        batch = [pool[index] for index in torch.randint(len(pool), (STACK_BATCH,))]
        blurred, variance, truth = torch.stack([patch(example["pictures"], STACK_PATCH) for example in batch], 1)
        mtf, contrast = (torch.stack([example[name] for example in batch]) for name in ("mtf", "contrast"))
        sharp = model(blurred, variance, mtf, contrast.view(-1, 1, 1, 1))
        errors = ((torch.stack([sharp, blurred]) - truth).square().mean((2, 3, 4)) + 5e-5).log()
        return train_calibration.with_regret(*errors)

    optimise(model, loss, STACK_STEPS, 1e-3)


if __name__ == "__main__":
    torch.manual_seed(0)
    deconvolver = Deconvolver()
    learn_noise(deconvolver.denoiser)
    learn_stacks(deconvolver, load_examples())
    save_weights(deconvolver, Path(str(WEIGHTS)))
