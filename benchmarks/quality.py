"""Scores on simulated footage, and P2S against exact PSFs: `python benchmarks/quality.py [PRESET...]`."""

import sys

import cv2
import numpy as np
import skimage.data
import torch

import turbulence
from turbulence.evaluation import align, psnr
from turbulence.optics.p2s import trained_p2s
from turbulence.optics.psf import exact_psf
from turbulence.optics.zernike import BLUR_MODES, noll_factor

PHOTOS = skimage.data.astronaut, skimage.data.coffee, skimage.data.chelsea
INNER = np.s_[8:-8, 8:-8]


def scores(d_over_r0: float, presets: list[str]) -> dict[str, np.ndarray]:
    """Mean aligned and plain PSNR over the photographs."""
    rows: dict[str, list[list[float]]] = {}
    for seed, photo in enumerate(PHOTOS):
        whole = photo()
        truth = cv2.resize(whole[:, : len(whole)], (256, 256), interpolation=cv2.INTER_AREA)
        frames = turbulence.simulate(truth, d_over_r0=d_over_r0, count=20, noise=0.005, seed=seed)
        pictures = {"one frame": frames[0], "stack": turbulence.restore_image(frames, sharpen=0).image}
        pictures |= {preset: turbulence.restore_image(frames, preset=preset).image for preset in presets}
        for name, picture in pictures.items():
            rows.setdefault(name, []).append(
                [psnr(one[INNER], truth[INNER]) for one in (align(picture, truth), picture)]
            )
    return {name: np.mean(values, 0) for name, values in rows.items()}


def p2s_error(d_over_r0: float) -> float:
    """Mean relative L2 error, for the same coefficients."""
    p2s = trained_p2s(torch.device("cpu"))
    noise = torch.randn(500, len(BLUR_MODES), generator=torch.Generator().manual_seed(1))
    coefficients = noise @ noll_factor(BLUR_MODES).float().T * d_over_r0 ** (5 / 6)
    exact = exact_psf(coefficients, BLUR_MODES, 2, p2s.basis.shape[-1])
    error = torch.tensordot(p2s(coefficients), p2s.basis, dims=1) - exact
    return (error.norm(dim=(1, 2)) / exact.norm(dim=(1, 2))).mean().item()


if __name__ == "__main__":
    print("P2S error:", *(f"{p2s_error(strength):.1%} at D/r0 {strength};" for strength in (1, 2, 4, 6)))
    for strength in (1, 2, 3, 4):
        found = scores(strength, sys.argv[1:] or ["fast", "default"])
        print(
            f"D/r0 {strength}:", *(f"{name} {aligned:.1f} ({plain:.1f});" for name, (aligned, plain) in found.items())
        )
