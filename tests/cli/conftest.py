from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from skimage import data

from turbulence.cli import main
from turbulence.media import write_still


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def _in_an_empty_folder_without_a_terminal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE", "TURBULENCE_DEBUG"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def run(capfd):
    """Runs a command line, whose arguments hold no spaces."""
    return lambda line: Outcome(main(line.split(" ") if line else []), *capfd.readouterr())


@pytest.fixture
def frames():
    """Six noisy frames of one 48 x 40 RGB scene, which are also the files in/8.png to in/13.png."""
    scene = data.astronaut()[60:220:4, 130:322:4]
    noisy = scene + np.random.default_rng(0).normal(0, 2, (6, *scene.shape))
    frames = noisy.round().clip(0, 255).astype(np.uint8)
    Path("in").mkdir()
    for number, frame in enumerate(frames, 8):
        write_still(Path(f"in/{number}.png"), frame)
    return frames
