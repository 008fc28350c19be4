"""The stage that trains the choice of the working scale."""

import torch
from torch import Tensor

from training.examples import coherence_of, load_examples
from training.runs import Example, Run
from turbulence.preprocess.working_scale import ScaleNetwork
from turbulence.signal.spectra import RING_WIDTH

STEPS, BATCH = 4000, 128
_FINEST, _COHERENT = 0.32, 0.15  # cycles per pixel; the squared correlation that counts as following
_NOISE = 0.1  # on the standardised features, since real footage differs from ours in small ways
_CAUTION = 0.6  # the share of the examples that could have been reduced further. Too little loses no detail


def _log_reduction(example: Example) -> Tensor:
    """That which would put the last frequency at which the stack follows the truth at `_FINEST`."""
    coherence = coherence_of(example["spectra"])[1:].unfold(0, 3, 1).mean(1).cummin(0).values
    rings = 2 + ((coherence - _COHERENT) / 0.03).sigmoid().sum()
    return (example["reduction"] * _FINEST / (rings * RING_WIDTH).clamp(0.1, 0.55)).log()


def train(run: Run) -> ScaleNetwork:
    examples, model = [one for one in load_examples(run) if not one["film"]], ScaleNetwork()
    features = torch.stack([example["scale_features"] for example in examples])
    model.standardise.adapt(features)
    model, features, wanted = (
        model.to(run.device),
        features.to(run.device),
        torch.stack(list(map(_log_reduction, examples))).to(run.device),
    )

    def loss() -> Tensor:
        picked = torch.randint(len(examples), (BATCH,))
        noise = _NOISE * model.standardise.spread * torch.randn_like(features[picked])
        excess = model(features[picked] + noise) - wanted[picked]
        return torch.maximum(_CAUTION * excess, (_CAUTION - 1) * excess).mean()

    run.optimise("working scale", model, loss, STEPS, (5e-3, 5e-3), decay=0.2)
    return model
