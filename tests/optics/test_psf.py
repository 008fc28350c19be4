import pytest
import torch

from turbulence.optics.p2s import BASIS_SIZE, trained_p2s
from turbulence.optics.parameters import Optics
from turbulence.optics.psf import diffraction_mtf, exact_psf, short_exposure_mtf, turbulence_mtf
from turbulence.optics.zernike import BLUR_MODES, noll_factor

CPU = torch.device("cpu")


def draw(modes, d_over_r0, count):
    noise = torch.randn(count, len(modes), generator=torch.Generator().manual_seed(0))
    return noise @ noll_factor(modes).float().T * d_over_r0 ** (5 / 6)


def transfer_along_x(psf):
    return torch.fft.rfft(torch.fft.ifftshift(psf.sum(-2), -1)).real


def test_a_perfect_psf_has_the_textbook_peak_and_transfer_function():
    psf = exact_psf(torch.zeros(1), [4], sampling=2, size=127)
    assert psf.max() == pytest.approx(0.197, abs=0.001)
    assert psf.sum() == pytest.approx(0.993, abs=0.005)  # the rest is in rings beyond 32 lambda/D
    torch.testing.assert_close(transfer_along_x(psf), diffraction_mtf(2 * torch.fft.rfftfreq(127)), atol=0.01, rtol=0)


def test_tilt_moves_the_psf_as_far_as_optics_says():
    optics = Optics(1, sampling=3)
    psf = exact_psf(torch.tensor([4.0, -2.0]) / optics.pixels_per_radian, [2, 3], optics.sampling, 21)
    assert divmod(psf.argmax().item(), 21) == (10 - 2, 10 + 4)


def test_long_exposure_is_frieds():
    frequency = torch.linspace(0, 0.9, 37)
    expected = torch.exp(-3.44 * (2 * frequency) ** (5 / 3))
    torch.testing.assert_close(turbulence_mtf(frequency, 2, last_removed=1), expected, atol=1e-3, rtol=0)


def test_short_exposure_is_the_mean_of_exact_psfs():
    modes = range(4, 232)
    mean = exact_psf(draw(modes, 3, 600), modes, sampling=2, size=127).mean(0)
    expected = short_exposure_mtf(2 * torch.fft.rfftfreq(127), 3)
    torch.testing.assert_close(transfer_along_x(mean), expected, atol=0.02, rtol=0)


def test_basis_is_orthonormal_and_starts_with_the_delta():
    basis = trained_p2s(CPU).basis
    torch.testing.assert_close(basis.flatten(1) @ basis.flatten(1).T, torch.eye(len(basis)), atol=1e-3, rtol=0)
    assert basis[0, BASIS_SIZE // 2, BASIS_SIZE // 2] == 1


@pytest.mark.parametrize(("d_over_r0", "limit"), [(0, 0.01), (2, 0.02), (4, 0.06)])
@pytest.mark.parametrize("sampling", [2, 3.3])
def test_p2s_matches_exact_psfs(d_over_r0, limit, sampling):
    p2s, coefficients = trained_p2s(CPU), draw(BLUR_MODES, d_over_r0, 100)
    fast = torch.tensordot(p2s(coefficients), p2s.basis_for(Optics(0, sampling), 33), dims=1)
    exact = exact_psf(coefficients, BLUR_MODES, sampling, 33)
    assert ((fast - exact).norm(dim=(1, 2)) / exact.norm(dim=(1, 2))).mean() < limit


def test_the_network_by_convolutions_is_the_same():
    p2s, coefficients = trained_p2s(CPU), draw(BLUR_MODES, 3, 37)
    torch.testing.assert_close(p2s.of_rows(coefficients), p2s(coefficients), atol=1e-6, rtol=0)


def test_p2s_adds_the_mean_blur_of_the_modes_that_it_lacks():
    p2s = trained_p2s(CPU)
    mean = torch.tensordot(p2s(draw(BLUR_MODES, 3, 4000)).mean(0), p2s.basis_for(Optics(3), 41), dims=1)
    expected = short_exposure_mtf(2 * torch.fft.rfftfreq(41), 3)
    torch.testing.assert_close(transfer_along_x(mean)[2:], expected[2:], atol=0.015, rtol=0)


def test_strehl_ratio_follows_marechal():
    p2s, coefficients = trained_p2s(CPU), draw(BLUR_MODES, 1, 50)
    torch.testing.assert_close(
        p2s.strehl(p2s(coefficients)), torch.exp(-coefficients.square().sum(1)), atol=0.02, rtol=0
    )
