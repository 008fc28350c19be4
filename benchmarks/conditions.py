"""What each fault of the footage costs a still, and what more frames gain: `python benchmarks/conditions.py`."""

import cv2
import numpy as np
import skimage.data

import turbulence
from turbulence.evaluation import align, psnr

SIDE, MARGIN, COUNT = 192, 80, 20
SCENES = [(skimage.data.astronaut, 1), (skimage.data.camera, 2), (skimage.data.brick, 2), (skimage.data.coffee, 3)]


def cut(pictures, x=0, y=0):
    return pictures[..., MARGIN + y : MARGIN + y + SIDE, MARGIN + x : MARGIN + x + SIDE, :].copy()


def filmed(frames, half):
    """Along a path and its mirror image, so that the mean view is the truth's."""
    path = np.concatenate([half, -half[::-1]]).round().astype(int).clip(-MARGIN, MARGIN)
    return np.stack([cut(frame, x, y) for frame, (x, y) in zip(frames, path, strict=True)])


def flickering(frames, random):
    gains = random.uniform(0.7, 1.3, (COUNT, 1, 1, 1))
    return cut(frames) * gains / gains.mean()


def hot(frames, random, side):
    frames = cut(frames)
    for y, x in random.integers(0, SIDE - side, (25, 2)):
        frames[:, y : y + side, x : x + side] = 1
    return frames


def ruined(frames, random):
    frames = cut(frames)
    frames[0], frames[11] = 0, random.random(frames.shape[1:])
    return frames


def crossed(frames, _):
    frames = cut(frames)
    for index, frame in enumerate(frames):
        frame[80:110, 9 * index : 9 * index + 30] = 0.05
    return frames


FAULTS = {
    "shake of 9 pixels rms": lambda frames, random: filmed(frames, random.normal(0, 9, (COUNT // 2, 2))),
    "shake of 30 pixels rms": lambda frames, random: filmed(frames, random.normal(0, 30, (COUNT // 2, 2))),
    "drift of 85 pixels": lambda frames, _: filmed(frames, np.arange(-9.5, 0)[:, None] * [4, 2]),
    "flicker of 30%, clipped at white": flickering,
    "25 hot pixels": lambda frames, random: hot(frames, random, 1),
    "25 hot clusters of 2 x 2": lambda frames, random: hot(frames, random, 2),
    "two bad frames, against the other 18": ruined,
    "a square of 30 pixels crossing": crossed,
}


def scores(frames, truth):
    """Plain and aligned PSNR."""
    image = turbulence.restore_image((frames.clip(0, 1) * 255).round() / 255).image
    return np.array([psnr(one[8:-8, 8:-8], truth[8:-8, 8:-8]) for one in (image, align(image, truth))])


def main():
    rows = {}
    for seed, (photo, d_over_r0) in enumerate(SCENES, 1):
        grey = np.atleast_3d(photo())[:400, :400].mean(2, dtype=np.float32) / 255
        scene = cv2.resize(grey, (SIDE + 2 * MARGIN,) * 2, interpolation=cv2.INTER_AREA)[..., None]
        frames = turbulence.simulate(scene, d_over_r0=d_over_r0, count=COUNT, noise=0.005, seed=seed)
        truth = cut(scene)
        clean, without = scores(cut(frames), truth), scores(np.delete(cut(frames), [0, 11], 0), truth)
        for name, fault in FAULTS.items():
            change = scores(fault(frames, np.random.default_rng(0)), truth) - (without if fault is ruined else clean)
            rows.setdefault(name, []).append(f"{change[0]:+.2f}")
        long = turbulence.simulate(truth, d_over_r0=d_over_r0, count=400, noise=0.01, seed=seed)
        for count in (20, 100, 400):
            rows.setdefault(f"{count} frames", []).append("{:.1f} ({:.1f})".format(*scores(long[:count], truth)))
    for name, cells in rows.items():
        print("|", " | ".join([name, *cells]), "|")


if __name__ == "__main__":
    main()
