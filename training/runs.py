"""What the stages share: the store of drawn examples, and the optimiser. Both go on from where they were stopped."""

import io
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock, Timeout
from torch import Tensor, nn

from turbulence.media import write_whole

Example = dict[str, Tensor]
_SHARD = 50  # examples
_CHECKPOINT = 500  # steps


def pick(examples: list[Example], count: int) -> list[Example]:
    return [examples[index] for index in torch.randint(len(examples), (count,))]


def _save(value: object, path: Path) -> None:
    buffer = io.BytesIO()
    torch.save(value, buffer)
    write_whole(path, buffer.getvalue())


@dataclass(frozen=True)
class Run:
    """One run of one stage."""

    folder: Path
    device: torch.device
    seed: int = 0
    share: float = 1
    """Of every stage's examples and steps, for a trial."""
    used: dict[str, int | str] = field(default_factory=dict)
    """How many examples of each set it drew on, and how many steps each fit took, and from what."""

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16)

    @torch.no_grad()
    def examples(self, name: str, draw: Callable[[np.random.Generator], Example], count: int) -> list[Example]:
        """They are drawn once, by as many processes as ask for them, and then mapped from the disk."""
        count = self.used[name] = max(math.ceil(self.share * count), 4)
        folder = self.folder / f"{name}-{self.seed}"
        folder.mkdir(parents=True, exist_ok=True)
        runs = (range(start, min(start + _SHARD, count)) for start in range(0, count, _SHARD))
        shards = {folder / f"{numbers.start}-{numbers.stop}.pt": numbers for numbers in runs}
        for patience in 0, -1:  # first those that no other process is drawing
            for path, numbers in shards.items():
                try:
                    with FileLock(path.with_suffix(".lock"), patience):
                        if not path.exists():
                            keys = ([self.seed, zlib.crc32(name.encode()), number] for number in numbers)
                            _save([draw(np.random.default_rng(key)) for key in keys], path)
                except Timeout:
                    continue
        return [example for path in shards for example in torch.load(path, mmap=True)]

    def optimise(
        self,
        name: str,
        model: nn.Module,
        loss: Callable[[], Tensor],
        steps: int,
        rates: tuple[float, float],
        decay: float = 0.02,
    ) -> None:
        """Muon for the kernels and matrices, and Adam for the rest, at those `rates`."""
        steps = self.used[f"{name} steps"] = math.ceil(self.share * steps)
        kernels = [parameter for parameter in model.parameters() if parameter.ndim in (2, 4)]
        rest = [parameter for parameter in model.parameters() if parameter.ndim not in (2, 4)]
        matrices = [kernel.detach().flatten(1) for kernel in kernels]  # Muon takes matrices; these share the memory
        optimizers = [
            torch.optim.Muon(matrices, lr=rates[0], weight_decay=decay, ns_steps=4, adjust_lr_fn="match_rms_adamw"),
            torch.optim.Adam([{"params": rest}], rates[1]),
        ]
        path, done = self.folder / f"{name}-{self.seed}-{steps}.pt", 0
        if path.exists():
            done, *states = torch.load(path, self.device)
            for part, state in zip([model, *optimizers], states, strict=True):
                part.load_state_dict(state)
        for start in range(done, steps, _CHECKPOINT):
            stop, total = min(start + _CHECKPOINT, steps), torch.zeros((), device=self.device)
            torch.manual_seed(zlib.crc32(f"{name} {self.seed} {start}".encode()))
            for step in range(start, stop):
                model.zero_grad()
                (value := loss()).backward()
                total += value.detach()
                nn.utils.clip_grad_norm_(model.parameters(), 2.0)
                for matrix, kernel in zip(matrices, kernels, strict=True):
                    matrix.grad = kernel.grad.flatten(1)
                for optimizer, rate in zip(optimizers, rates, strict=True):
                    optimizer.param_groups[0]["lr"] = rate * min((step + 1) / 100, 1 - step / steps)
                    optimizer.step()
            _save([stop, *(part.state_dict() for part in (model, *optimizers))], path)
            print(f"{name}: step {stop} of {steps}, loss {total.item() / (stop - start):.4f}", flush=True)
