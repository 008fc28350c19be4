import re

import numpy as np
import pytest
import torch

from training.screens import through_screens
from turbulence.optics.parameters import Optics
from turbulence.optics.psf import short_exposure_mtf
from turbulence.signal.spectra import ring_frequencies


def test_the_phase_screens_have_the_textbook_tilt_and_blur():
    from split_loss import transfer_functions

    optics, generator = Optics(2, 2), torch.Generator().manual_seed(0)
    tilt, blur = through_screens(
        np.random.default_rng(0), 2, optics, (32, 32), lambda *shape: torch.randn(200, *shape, generator=generator)
    )
    assert tilt.square().mean().sqrt() == pytest.approx(optics.tilt_rms, rel=0.1)
    mean, _ = transfer_functions(blur)
    expected = short_exposure_mtf(ring_frequencies() * optics.sampling, optics.d_over_r0)
    torch.testing.assert_close(mean, expected, atol=0.07, rtol=0)


def test_the_true_psfs_beat_the_blind_fit_and_that_beats_the_stack(run):
    status, said = run("split_loss --scenes 1")
    aligned = {
        name: float(value) for name, value in re.findall(r"^  ([a-zA-Z ]+?) +[\d.]+ +[\d.]+ +([\d.]+)", said, re.M)
    }
    assert status == 0
    assert aligned["stack"] + 5 < aligned["default"] < aligned["and true PSFs"] - 1
