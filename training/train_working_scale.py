"""The stage that trains the choice of the working scale."""

import torch
from torch import Tensor

from training.examples import load_examples
from training.runs import Run
from turbulence.preprocess.working_scale import ScaleNetwork

STEPS, BATCH = 4000, 128
_NOISE = 0.1  # on the standardised features, since real footage differs from ours in small ways
_CAUTION = 0.6  # the share of the examples that could have been reduced further. Too little loses no detail


def train(run: Run) -> ScaleNetwork:
    examples, model = load_examples(run), ScaleNetwork()
    features, best = (torch.stack([one[name] for one in examples]) for name in ("scale_features", "best_reduction"))
    model.standardise.adapt(features)
    model, features, wanted = model.to(run.device), features.to(run.device), best.log().to(run.device)

    def loss() -> Tensor:
        picked = torch.randint(len(examples), (BATCH,))
        noise = _NOISE * model.standardise.spread * torch.randn_like(features[picked])
        excess = model(features[picked] + noise) - wanted[picked]
        return torch.maximum(_CAUTION * excess, (_CAUTION - 1) * excess).mean()

    run.optimise("working scale", model, loss, STEPS, (5e-3, 5e-3), decay=0.2)
    return model
