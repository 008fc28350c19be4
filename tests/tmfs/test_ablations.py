from dataclasses import replace

import pytest
import torch

from turbulence.optics.p2s import trained_p2s
from turbulence.tmfs import paper
from turbulence.tmfs.paper import ABLATIONS, PaperSettings, fit_as_published
from turbulence.tmfs.sparse_deblurring import deblur

SMALL = PaperSettings(steps=6, warm_up_steps=10, width=16, waves=32, tilt_rate=0.2, correlation_rate=0.2)


@pytest.fixture(scope="module")
def frames(turbulent):
    return turbulent[:3, :, 40:73, 40:73]


def ablated(name):
    return replace(SMALL, **ABLATIONS.get(name, {}))


@pytest.fixture
def fit(frames, monkeypatch):
    """The result, and the fitted image network, tilts and blurs."""
    made, make = [], paper._unknowns
    monkeypatch.setattr(paper, "_unknowns", lambda *given: made.append(make(*given)) or made[-1])
    return lambda settings: (fit_as_published(frames, settings, 0, lambda share: None), *made[-1])


@pytest.mark.parametrize("name", ABLATIONS)
def test_each_changes_the_picture(fit, name):
    assert 1e-6 < (fit(ablated(name))[0] - fit(SMALL)[0]).abs().max() < 1


def test_own_curves_start_as_the_shared_ones_and_then_part(frames, fit):
    shared, own = (paper._unknowns(frames, settings, 0)[1:] for settings in (SMALL, ablated("own-curves")))
    noise = torch.randn(shared[0].noise.shape, generator=torch.Generator().manual_seed(0))
    shared[0].noise.data = own[0].noise.data = noise
    for one, other in zip(shared, own, strict=True):
        torch.testing.assert_close(one(), other())
        other()[1].square().sum().backward()
        assert other.correlation.log_drops.grad.view(3, -1).any(1).tolist() == [False, True, False]
    for fields in fit(ablated("own-curves"))[2:]:
        first, second, _ = fields.correlation.curves().chunk(3)
        assert not torch.allclose(first, second)


def test_free_fields_tie_no_two_nodes(frames):
    _, tilts, blurs = paper._unknowns(frames, ablated("free-fields"), 0)
    for fields, spacing in (tilts, SMALL.tilt_step), (blurs, 1):
        fields()[1, :, spacing, 2 * spacing].sum().backward()
        assert fields.noise.grad.any(1).nonzero().tolist() == [[1, 1, 2]]


def test_with_no_mask_the_tilt_reaches_weak_frequencies(fit):
    masked, whole = (fit(ablated(name))[2].noise.count_nonzero() for name in ("paper", "no-mask"))
    assert whole > masked


def test_the_lucky_loss_raises_the_best_strehl(fit):
    p2s = trained_p2s(torch.device("cpu"))
    on, off = (p2s.strehl(p2s(fit(ablated(name))[3]())).amax(0).mean() for name in ("paper", "no-lucky"))
    assert on > off


def test_the_gradient_loss_charges_only_a_soft_picture(frames):
    _, tilts, blurs = paper._unknowns(frames, SMALL, 0)
    on, off = (paper._objective(frames, ablated(name)) for name in ("paper", "no-gradient"))
    soft, steep = ((gain * frames[:1], tilts(), blurs()) for gain in (0.1, 1e4))
    assert on(*soft) > off(*soft) + 1e-3
    assert on(*steep).item() == pytest.approx(off(*steep).item(), abs=1e-3)


def test_t_plus_l0_fits_no_blur_and_then_deblurs(fit):
    settings = ablated("T+L0")
    result, image, tilts, blurs = fit(settings)
    assert tilts.noise.any()
    assert blurs.noise.grad is None
    torch.testing.assert_close(result, deblur(image().detach(), settings.sparse))
