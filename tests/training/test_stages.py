import hashlib
import json

import numpy as np
import pytest
import torch
from torch import nn

from training import development, photographs, runs
from training.__main__ import PACKAGE, STAGES, run_stage
from training.examples import measure_still, mtf_of
from training.runs import Run

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def _no_photographs_installed(monkeypatch):
    noise = np.random.default_rng(0).integers(256, size=(1100, 1100, 3), dtype=np.uint8)
    monkeypatch.setattr(photographs, "_photograph", lambda name: noise)
    with torch.random.fork_rng(devices=[]):
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("training")


@pytest.mark.parametrize("stage", STAGES)
def test_every_stage_gives_weights_that_fit_the_shipped_network(stage, folder, tmp_path):
    run_stage(stage, Run(folder, CPU, seed=3, share=2e-4), tmp_path)
    made, shipped = (np.load(package / STAGES[stage]) for package in (tmp_path, PACKAGE))
    assert {name: made[name].shape for name in made} == {name: shipped[name].shape for name in shipped}
    assert all(np.isfinite(made[name]).all() for name in made)
    entry = json.loads((tmp_path / "weights.json").read_text())[STAGES[stage]]
    assert (entry["stage"], entry["seed"]) == (stage, 3)


def test_the_manifest_describes_the_shipped_weights():
    manifest = json.loads((PACKAGE / "weights.json").read_text())
    shipped = {path.relative_to(PACKAGE).as_posix(): path.read_bytes() for path in PACKAGE.rglob("*.npz")}
    assert {name: entry["sha256"] for name, entry in manifest.items()} == {
        name: hashlib.sha256(content).hexdigest() for name, content in shipped.items()
    }


def test_a_stopped_fit_goes_on_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "_CHECKPOINT", 50)

    def fit(folder, allowed):
        torch.manual_seed(0)
        model, steps = nn.Linear(4, 1), iter(range(allowed))

        def loss():
            next(steps)
            inputs = torch.randn(8, 4)
            return (model(inputs) - inputs[:, :1]).square().mean()

        folder.mkdir(exist_ok=True)
        Run(folder, CPU).optimise("line", model, loss, 200, (0.1, 0.1), decay=0)
        return model.weight

    with pytest.raises(StopIteration):
        fit(tmp_path / "stopped", allowed=120)
    whole = fit(tmp_path / "whole", allowed=200)
    assert torch.equal(fit(tmp_path / "stopped", allowed=100), whole)
    torch.testing.assert_close(whole, torch.eye(4)[:1], atol=0.02, rtol=0)


@pytest.mark.parametrize("seed", range(len(development.KINDS)))
def test_every_kind_of_footage_shows_its_truth(seed, monkeypatch):
    monkeypatch.setattr(development, "SIDE", 64)
    example = measure_still(np.random.default_rng(seed), development.still(seed))
    assert example["features"].isfinite().all()
    assert mtf_of(example["spectra"])[1] == pytest.approx(1, abs=0.4)
