"""Scores on simulated footage: `python benchmarks/quality.py [PRESET...]`."""

import sys

import cv2
import numpy as np
import skimage.data

import turbulence
from turbulence.evaluation import align, psnr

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


if __name__ == "__main__":
    for strength in (1, 2, 3, 4):
        found = scores(strength, sys.argv[1:] or ["fast", "default"])
        print(
            f"D/r0 {strength}:", *(f"{name} {aligned:.1f} ({plain:.1f});" for name, (aligned, plain) in found.items())
        )
