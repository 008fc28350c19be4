import numpy as np
import pytest
import torch

from turbulence import InputError, simulate
from turbulence.optics.parameters import Optics
from turbulence.simulation import Air


def test_tilt_has_the_rms_of_theory():
    tilt, _ = Air(Optics(3, 2.5), (4, 4), torch.device("cpu")).draw(400, torch.Generator().manual_seed(0))
    assert tilt.square().mean().sqrt() == pytest.approx(0.426 * 2.5 * 3 ** (5 / 6), rel=0.07)  # 3 sigma of 800 draws


def test_coma_pulls_a_star_back_against_its_tilt():
    tilt, blur = Air(Optics(2), (2, 2), torch.device("cpu")).draw(400, torch.Generator().manual_seed(0))
    psfs = torch.tensordot(blur.weights[..., 0, 0], blur.basis, dims=1)
    centroid = psfs.sum(1) @ (torch.arange(psfs.shape[-1]) - psfs.shape[-1] // 2).float()
    assert torch.corrcoef(torch.stack([centroid, -tilt[:, 0, 0, 0]]))[0, 1] == pytest.approx(-0.25, abs=0.13)


def test_a_flat_field_stays_flat():
    assert (simulate(np.full((37, 50, 3), 200, np.uint8), d_over_r0=4, count=2) == 200).all()


def test_a_seed_repeats_and_leaves_the_global_generator_alone(photo):
    state = torch.get_rng_state()
    first, again, other = (simulate(photo, d_over_r0=2, count=2, noise=0.01, seed=seed) for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).mean() > 0.5
    assert (first[0] != first[1]).mean() > 0.5
    assert torch.equal(state, torch.get_rng_state())


def test_noise_has_the_deviation_asked_for():
    assert simulate(torch.full((1, 64, 64), 0.5), d_over_r0=0, noise=0.02).std() == pytest.approx(0.02, rel=0.04)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"d_over_r0": 7}, "D/r0 must be from 0 to 6, got 7"),
        ({"sampling": float("nan")}, "sampling must be from 0.25 to 8, got nan"),
        ({"footprint": 0}, "footprint must be at least 1"),
        ({"count": 0}, "count must be at least 1"),
        ({"noise": -1}, "noise must be at least 0"),
    ],
)
def test_an_impossible_setting_is_named(photo, option, message):
    with pytest.raises(InputError, match=message):
        simulate(photo, **{"d_over_r0": 1} | option)
