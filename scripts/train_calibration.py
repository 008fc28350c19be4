"""Train the blur estimator on simulated footage of drawn scenes: `python scripts/train_calibration.py`."""

from pathlib import Path

import torch
from examples import load_examples
from rich.progress import track
from torch import Tensor
from video_examples import load_video_examples

from turbulence.fitting.spectra import ring_frequencies
from turbulence.networks import save_weights
from turbulence.survey.calibration import WEIGHTS, Estimator
from turbulence.survey.evidence import EDGE_EVIDENCE, TAIL_EVIDENCE

STEPS, BATCH = 6000, 128
WHITENING_FLOOR = 0.05
EDGE_SCALE, EDGE_NOISE, EDGE_DROPOUT = 0.3, 0.5, 0.5
NOISE = 0.05  # on all the evidence, since real footage differs from ours in small ways
TAIL_NOISE = 0.5
REGRET = 2.0
Examples = dict[str, Tensor]


def log_error(gain: Tensor | float, spectra: Tensor) -> Tensor:
    """Of the stack after a radial filter."""
    truth, cross, image = spectra.unbind(1)
    frequency = ring_frequencies()
    area = frequency.minimum(0.5 * (0.72 - frequency) / 0.22)
    return (((truth - 2 * gain * cross + gain**2 * image) * area).sum(-1) / area.sum() + 2e-5).log()


def with_regret(error: Tensor, error_of_stack: Tensor) -> Tensor:
    """Log errors, with a further price for ending worse than the stack. Weak evidence thus means less sharpening."""
    return (error + REGRET * (error - error_of_stack).relu()).mean()


def loss_of(estimates: tuple[Tensor, Tensor, Tensor], batch: Examples) -> Tensor:
    """Mostly the error of a Wiener filter made from the estimate."""
    mtf, d_over_r0, sampling = estimates
    spectra = batch["spectra"] + 1e-10
    truth, cross, image = spectra.unbind(1)
    gain = (1 - batch["noise"] / image).clamp(min=0) * mtf / (mtf**2 + 0.03**2)
    shape = ((mtf + 0.03) / ((cross / truth).clamp(0, 1) + 0.03)).log().abs()[..., 1:33].mean()
    optics = (d_over_r0 - batch["optics"][:, 0]).abs() / 3 + (sampling / batch["optics"][:, 1]).log().abs()
    return with_regret(log_error(gain, spectra), log_error(1.0, spectra)) + 0.5 * shape + 0.3 * optics.mean()


def distrust(standard: Tensor) -> Tensor:
    """Edges tell as much of the scene as of the blur. Left alone, a network learns the scenes by heart from them."""
    edges, standard = standard[:, EDGE_EVIDENCE], standard + NOISE * torch.randn_like(standard)
    kept = torch.rand(len(edges), 1) > EDGE_DROPOUT
    standard[:, EDGE_EVIDENCE] = kept * edges + EDGE_NOISE * torch.randn_like(edges)
    standard[:, TAIL_EVIDENCE] += TAIL_NOISE * torch.randn_like(standard[:, TAIL_EVIDENCE])
    return standard


def train(drawn: list[Examples]) -> Estimator:
    examples = {name: torch.stack([one[name] for one in drawn]) for name in ("evidence", "spectra", "noise", "optics")}
    torch.manual_seed(0)
    model = Estimator()
    model.centre.copy_(examples["evidence"].mean(0))
    model.spread.copy_(examples["evidence"].std(0))
    standard = model.standardise(examples["evidence"])
    # The news is in small differences between like numbers, so train on whitened ones.
    variances, axes = torch.linalg.eigh(standard.T @ standard / len(standard))
    whitening = axes * (variances + WHITENING_FLOOR).rsqrt() @ axes.T
    whitening[EDGE_EVIDENCE] *= EDGE_SCALE

    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.2, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=STEPS, pct_start=0.1)
    for _ in track(range(STEPS), "Training"):
        picked = torch.randint(len(standard), (BATCH,))
        estimates = model.estimate(distrust(standard[picked]) @ whitening)
        optimizer.zero_grad()
        loss_of(estimates, {name: values[picked] for name, values in examples.items()}).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
    model.requires_grad_(False)
    for member in model.members:
        member[0].weight.copy_(member[0].weight @ whitening.T)
    return model


if __name__ == "__main__":
    save_weights(train(load_examples() + load_video_examples()), Path(str(WEIGHTS)))
