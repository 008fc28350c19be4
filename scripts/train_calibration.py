"""Train the blur estimator on simulated footage of drawn scenes: `python scripts/train_calibration.py`."""

from pathlib import Path

import torch
from examples import load_examples
from rich.progress import track
from torch import Tensor

from turbulence.fitting.spectra import ring_frequencies
from turbulence.networks import save_weights
from turbulence.survey.calibration import WEIGHTS, Estimator

STEPS, BATCH = 6000, 128
Examples = dict[str, Tensor]


def loss_of(model: Estimator, batch: Examples) -> Tensor:
    """Mostly the log error of a Wiener filter made from the guess. Oversharpening costs more than too little."""
    mtf, d_over_r0, sampling = model(batch["evidence"] + 0.05 * model.spread * torch.randn_like(batch["evidence"]))
    truth, cross, image = (batch["spectra"] + 1e-10).unbind(1)
    frequency = ring_frequencies()
    area = frequency.minimum(0.5 * (0.72 - frequency) / 0.22)
    gain = (1 - batch["noise"] / image).clamp(min=0) * mtf / (mtf**2 + 0.03**2)
    error = ((truth - 2 * gain * cross + gain**2 * image) * area).sum(-1) / area.sum()
    shape = ((mtf + 0.03) / ((cross / truth).clamp(0, 1) + 0.03)).log().abs()[..., 1:33].mean()
    optics = (d_over_r0 - batch["optics"][:, 0]).abs() / 3 + (sampling / batch["optics"][:, 1]).log().abs() * (
        0.1 + blurred
    )
    return (error + 2e-5).log().mean() + 0.5 * shape + 0.3 * optics.mean()


def train(examples: Examples) -> Estimator:
    torch.manual_seed(0)
    model = Estimator()
    model.centre.copy_(examples["evidence"].mean(0))
    model.spread.copy_(examples["evidence"].std(0))
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.2, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=STEPS, pct_start=0.1)
    for _ in track(range(STEPS), "Training"):
        picked = torch.randint(len(examples["evidence"]), (BATCH,))
        optimizer.zero_grad()
        loss_of(model, {name: values[picked] for name, values in examples.items()}).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    return model


if __name__ == "__main__":
    measured = [
        {name: example[name] for name in ("evidence", "spectra", "noise", "optics")} for example in load_examples()
    ]
    save_weights(train(torch.utils.data.default_collate(measured)), Path(str(WEIGHTS)))
