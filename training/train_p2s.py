"""Derive the PSF basis and train the P2S network from Fourier optics: `python -m training.train_p2s`."""

from pathlib import Path

import torch
from rich.progress import track

from turbulence.networks import save_weights
from turbulence.optics.p2s import BASIS_COUNT, BASIS_SAMPLING, BASIS_SIZE, WEIGHTS, PhaseToSpace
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


def derive_basis() -> torch.Tensor:
    """The delta function, then the principal components of what it leaves."""
    examples = torch.cat([psfs(chunk) for chunk in draw(20_000).split(100)]).double()
    delta = torch.eye(BASIS_SIZE**2, dtype=torch.float64)[BASIS_SIZE**2 // 2]
    rest = examples * (1 - delta)
    components = torch.linalg.eigh(rest.T @ rest).eigenvectors.flip(1).T[: BASIS_COUNT - 1]
    return torch.cat([delta[None], components]).float()


def main() -> None:
    torch.manual_seed(0)
    model, basis = PhaseToSpace(), derive_basis()
    model.basis.copy_(basis.view_as(model.basis))
    coefficients = draw(EXAMPLES)
    weights = torch.cat([psfs(chunk) @ basis.T for chunk in track(coefficients.split(100), "PSFs")])

    optimizer = torch.optim.Adam(model.parameters(), betas=(0.9, 0.99), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, total_steps=STEPS, pct_start=0.05)
    for _ in track(range(STEPS), "Training"):
        batch = torch.randint(EXAMPLES, (BATCH,))
        error = ((model(coefficients[batch]) - weights[batch]).norm(dim=1) / weights[batch].norm(dim=1)).mean()
        optimizer.zero_grad()
        error.backward()
        optimizer.step()
        schedule.step()
    print(f"Relative error of the last batch: {error:.3f}")
    save_weights(model, Path(str(WEIGHTS)))


if __name__ == "__main__":
    main()
