"""What the training scripts share: the store of drawn examples, and the optimiser."""

from collections.abc import Callable
from pathlib import Path

import torch
from rich.progress import track
from torch import Tensor, nn

Example = dict[str, Tensor]
FOLDER = Path(__file__).parents[1] / "build" / "examples"
SHARD_SIZE = 50


@torch.no_grad()
def stored(name: str, draw: Callable[[int], Example], count: int) -> list[Example]:
    """The examples of the first `count` seeds. They are drawn once, and then mapped from the disk."""
    (FOLDER / name).mkdir(parents=True, exist_ok=True)
    examples = []
    for shard in track(range(count // SHARD_SIZE), name):
        path = FOLDER / name / f"{shard}.pt"
        if not path.exists():
            torch.save([draw(shard * SHARD_SIZE + index) for index in range(SHARD_SIZE)], path)
        examples += torch.load(path, mmap=True)
    return examples


def pick(examples: list[Example], count: int) -> list[Example]:
    return [examples[index] for index in torch.randint(len(examples), (count,))]


def optimise(
    model: nn.Module, loss: Callable[[], Tensor], steps: int, rates: tuple[float, float], decay: float = 0.02
) -> None:
    """Muon for the kernels and matrices, and Adam for the rest, at those `rates`."""
    kernels = [parameter for parameter in model.parameters() if parameter.ndim in (2, 4)]
    rest = [parameter for parameter in model.parameters() if parameter.ndim not in (2, 4)]
    matrices = [kernel.detach().flatten(1) for kernel in kernels]  # Muon takes matrices; these share the memory
    optimizers = [
        torch.optim.Muon(matrices, lr=rates[0], weight_decay=decay, ns_steps=4, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam([{"params": rest}], rates[1]),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(one, lambda step: min(step / 100, 1 - step / steps)) for one in optimizers
    ]
    for _ in track(range(steps), "Training"):
        model.zero_grad()
        loss().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 2.0)
        for matrix, kernel in zip(matrices, kernels, strict=True):
            matrix.grad = kernel.grad.flatten(1)
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            schedule.step()
