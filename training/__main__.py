"""Makes the shipped weights: `python -m training [STAGE ...]`. The manifest says which run gave each file."""

import hashlib
import json
import subprocess
from importlib import import_module
from pathlib import Path
from typing import Annotated

import torch
import typer
from filelock import FileLock

from training.runs import Run
from turbulence.networks import save_weights
from turbulence.pixels import choose_device

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "python" / "turbulence"
# In their order. Each has a module `train_STAGE`, whose `train` gives the network.
STAGES = {
    "p2s": "optics/p2s.npz",
    "fusion": "fusion/network.npz",
    "working_scale": "preprocess/working_scale.npz",
    "picture_estimator": "deblur/picture_estimator.npz",
    "estimator": "deblur/estimator.npz",
    "deconvolution": "deblur/deconvolution.npz",
}


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def run_stage(stage: str, run: Run, package: Path) -> None:
    """Train one network, and put its weights and its entry in the manifest into `package`."""
    commit = subprocess.check_output(["git", "describe", "--always", "--dirty"], cwd=ROOT, text=True).strip()
    torch.manual_seed(run.seed)
    network, path = import_module(f"training.train_{stage}").train(run), package / STAGES[stage]
    path.parent.mkdir(parents=True, exist_ok=True)
    save_weights(network.cpu(), path)
    entry = {"stage": stage, "commit": commit, "seed": run.seed, "data": run.used, "sha256": _sha256(path)}
    with FileLock(run.folder / "manifest.lock"):
        manifest = package / "weights.json"
        entries = json.loads(manifest.read_text()) if manifest.exists() else {}
        manifest.write_text(json.dumps(entries | {STAGES[stage]: entry}, indent=2, sort_keys=True) + "\n")


def main(
    stages: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(STAGES)}. The default is all.")] = None,
    seed: int = 0,
    share: Annotated[float, typer.Option(help="Of the examples and the steps, for a trial.")] = 1,
    folder: Annotated[Path, typer.Option(help="For examples and checkpoints.")] = ROOT / "build" / "training",
    package: Annotated[Path, typer.Option(help="Where the weights and their manifest go.")] = PACKAGE,
    device: Annotated[str | None, typer.Option(help="The default is an NVIDIA GPU where there is one.")] = None,
) -> None:
    """Train the networks. Stopped, the same command goes on from where it was."""
    if unknown := set(stages or ()) - set(STAGES):
        raise typer.BadParameter(f"the stages are {', '.join(STAGES)}, got {', '.join(sorted(unknown))}")
    folder.mkdir(parents=True, exist_ok=True)
    for stage in stages or STAGES:
        run_stage(stage, Run(folder, choose_device(device), seed, share), package)


if __name__ == "__main__":
    typer.run(main)
