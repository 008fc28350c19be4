import torch

from training import development
from training.examples import measure
from training.train_estimator import loss_of, train
from turbulence.deblur.estimator import Estimator


def test_every_kind_of_footage_can_be_trained_on(monkeypatch):
    monkeypatch.setattr(development, "SIDE", 48)
    examples = [measure(development.still(seed)) for seed in range(len(development.KINDS))]
    batch = {name: torch.stack([one[name] for one in examples]) for name in ("features", "spectra", "noise", "optics")}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        before, after = (loss_of(train(examples, Estimator(1), steps)(batch["features"]), batch) for steps in (1, 40))
    assert after < before - 0.2
