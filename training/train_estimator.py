"""Train the blur estimator on simulated footage of drawn scenes: `python -m training.train_estimator`."""

from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from training.examples import load_examples
from training.loop import Example, optimise
from training.video_examples import load_video_examples
from turbulence.deblur.estimator import WEIGHTS, Estimate, Estimator, Member
from turbulence.deblur.features import EDGE_CURVES, unpack
from turbulence.networks import save_weights
from turbulence.signal.spectra import ring_frequencies

STEPS, BATCH = 4000, 64
EDGE_NOISE, EDGE_DROPOUT = 0.3, 0.5
NOISE = 0.05  # on all the features, since real footage differs from ours in small ways
REGRET = 0.5


def log_error(gain: Tensor | float, spectra: Tensor) -> Tensor:
    """Of the stack after a radial filter."""
    truth, cross, image = spectra.unbind(1)
    frequency = ring_frequencies()
    area = frequency.minimum(0.5 * (0.72 - frequency) / 0.22)
    return (((truth - 2 * gain * cross + gain**2 * image) * area).sum(-1) / area.sum() + 2e-5).log()


def with_regret(error: Tensor, error_of_stack: Tensor, price: float = REGRET) -> Tensor:
    """Log errors, with a further price for ending worse than the stack. Weak features thus means less sharpening."""
    return (error + price * (error - error_of_stack).relu()).mean()


def loss_of(estimates: Estimate, batch: Example) -> Tensor:
    """Mostly the error of a Wiener filter made from the estimate."""
    mtf, d_over_r0, sampling = estimates
    spectra = batch["spectra"] + 1e-10
    truth, cross, image = spectra.unbind(1)
    gain = (1 - batch["noise"] / image).clamp(min=0) * mtf / (mtf**2 + 0.03**2)
    shape = ((mtf + 0.03) / ((cross / truth).clamp(0, 1) + 0.03)).log().abs()[..., 1:33].mean()
    optics = (d_over_r0 - batch["optics"][:, 0]).abs() / 3 + (sampling / batch["optics"][:, 1]).log().abs()
    return with_regret(log_error(gain, spectra), log_error(1.0, spectra)) + 0.5 * shape + 0.3 * optics.mean()


def distrust(curves: Tensor, figures: Tensor) -> tuple[Tensor, Tensor]:
    """Edges tell as much of the scene as of the blur. Left alone, a network learns the scenes by heart from them."""
    offsets = torch.randn_like(curves[..., :1])
    curves, kept = curves + NOISE * offsets, torch.rand(len(curves), 1, 1) > EDGE_DROPOUT
    curves[:, EDGE_CURVES] = kept * curves[:, EDGE_CURVES] + EDGE_NOISE * offsets[:, EDGE_CURVES]
    return curves, figures + NOISE * torch.randn_like(figures)


def train(drawn: list[Example], model: Estimator, steps: int = STEPS) -> Estimator:
    examples = {name: torch.stack([one[name] for one in drawn]) for name in ("features", "spectra", "noise", "optics")}
    curves, figures = unpack(examples.pop("features"))
    model.curves.adapt(curves)
    model.figures.adapt(figures)
    curves, figures = model.curves(curves), model.figures(figures)

    def loss(member: Member) -> Tensor:
        picked = torch.randint(len(drawn), (BATCH,))
        estimates = member(*distrust(curves[picked], figures[picked]))
        return loss_of(estimates, {name: values[picked] for name, values in examples.items()})

    for member in model.members:
        optimise(member, partial(loss, member), steps, (1e-2, 1e-2), decay=0.25)
    return model.requires_grad_(False)


if __name__ == "__main__":
    torch.manual_seed(0)
    save_weights(train(load_examples() + 2 * load_video_examples(), Estimator()), Path(str(WEIGHTS)))
