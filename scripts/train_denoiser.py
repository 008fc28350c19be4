"""Train the image prior on drawn scenes: `python scripts/train_denoiser.py`."""

import math
from pathlib import Path

import numpy as np
import torch
from rich.progress import track
from scenes import draw_scene

from turbulence.fitting.colour import to_opponent
from turbulence.fitting.denoiser import WEIGHTS, Denoiser
from turbulence.networks import save_weights

SCENES, SCENE_SIZE = 2500, 160
STEPS, BATCH, PATCH = 24_000, 12, 48
LOWEST_NOISE, HIGHEST_NOISE = 0.01, 0.35


def draw_batch(scenes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Clean patches, noisy ones and the noise's deviation. A quarter are grey."""
    corners = torch.randint(SCENE_SIZE - PATCH, (BATCH, 2)).tolist()
    picked = torch.randint(len(scenes), (BATCH,)).tolist()
    clean = torch.stack([scenes[i, :, y : y + PATCH, x : x + PATCH] for i, (y, x) in zip(picked, corners, strict=True)])
    clean = clean.rot90(int(torch.randint(4, ())), (2, 3))
    sigma = LOWEST_NOISE * torch.exp(torch.rand(BATCH, 1, 1, 1) ** 0.8 * math.log(HIGHEST_NOISE / LOWEST_NOISE))
    noisy = clean + sigma * torch.randn_like(clean)
    clean[: BATCH // 4, 1:] = noisy[: BATCH // 4, 1:] = 0
    return clean, noisy, sigma


def main() -> None:
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    scenes = np.stack([draw_scene(random, SCENE_SIZE) for _ in track(range(SCENES), "Scenes")])
    opponent = to_opponent(torch.from_numpy(scenes).permute(0, 3, 1, 2))

    model = Denoiser()
    kernels = list(model.parameters())
    matrices = [kernel.detach().flatten(1) for kernel in kernels]  # Muon takes matrices; these share the memory
    optimizer = torch.optim.Muon(matrices, lr=2e-3, weight_decay=0.02, ns_steps=4, adjust_lr_fn="match_rms_adamw")
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(step / 100, 1 - step / STEPS))
    for _ in track(range(STEPS), "Training"):
        clean, noisy, sigma = draw_batch(opponent)
        with torch.autocast("cpu", torch.bfloat16):
            denoised = model(noisy, sigma)
        loss = (((denoised - clean) / sigma).square().mean((1, 2, 3)) + 0.01).log().mean()
        for matrix, gradient in zip(matrices, torch.autograd.grad(loss, kernels), strict=True):
            matrix.grad = gradient.flatten(1)
        optimizer.step()
        schedule.step()
    save_weights(model, Path(str(WEIGHTS)))


if __name__ == "__main__":
    main()
