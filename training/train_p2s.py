"""The stage that derives the PSF basis and trains the P2S network, from Fourier optics."""

import math

import torch

from training.runs import Run
from turbulence.optics.p2s import BASIS_COUNT, BASIS_SAMPLING, BASIS_SIZE, PhaseToSpace
from turbulence.optics.parameters import MAX_D_OVER_R0
from turbulence.optics.psf import exact_psf
from turbulence.optics.zernike import BLUR_MODES, noll_factor

EXAMPLES = 600_000
STEPS = 60_000
BATCH = 256


def draw(count: int) -> torch.Tensor:
    """Coefficients at every strength, with most at the moderate ones where restoration works."""
    d_over_r0 = MAX_D_OVER_R0 * torch.rand(count, 1) * torch.rand(count, 1) ** 0.3
    return torch.randn(count, len(BLUR_MODES)) @ noll_factor(BLUR_MODES).float().T * d_over_r0 ** (5 / 6)


def psfs(coefficients: torch.Tensor) -> torch.Tensor:
    return exact_psf(coefficients, BLUR_MODES, BASIS_SAMPLING, BASIS_SIZE, pupil=48).flatten(1)


def derive_basis(count: int) -> torch.Tensor:
    """The delta function, then the principal components of what it leaves."""
    examples = torch.cat([psfs(chunk) for chunk in draw(count).split(100)]).double()
    delta = torch.eye(BASIS_SIZE**2, dtype=torch.float64)[BASIS_SIZE**2 // 2]
    rest = examples * (1 - delta)
    components = torch.linalg.eigh(rest.T @ rest).eigenvectors.flip(1).T[: BASIS_COUNT - 1]
    return torch.cat([delta[None], components]).float()


def train(run: Run) -> PhaseToSpace:
    count = run.used["PSFs"] = math.ceil(run.share * EXAMPLES)
    model, basis = PhaseToSpace(), derive_basis(min(count, 20_000))
    model.basis.copy_(basis.view_as(model.basis))
    coefficients = draw(count)
    weights = torch.cat([psfs(chunk) @ basis.T for chunk in coefficients.split(100)]).to(run.device)
    model, coefficients = model.to(run.device), coefficients.to(run.device)

    def loss() -> torch.Tensor:
        batch = torch.randint(count, (BATCH,))
        return ((model(coefficients[batch]) - weights[batch]).norm(dim=1) / weights[batch].norm(dim=1)).mean()

    run.optimise("p2s", model, loss, STEPS, (3e-3, 3e-3), decay=0)
    return model
