"""How much a video changes from frame to frame where two windows join, against elsewhere."""

import argparse
from unittest import mock

import cv2
import numpy as np
import skimage.data
import torch

import turbulence
from turbulence.evaluation import psnr
from turbulence.tiling.windows import WindowSettings, split_in_time

COUNT, HEIGHT, WIDTH, BORDER = 80, 96, 128, 8
SCENES = {"fixed camera": (0, 0), "pan": (1, 0), "crossing object": (0, 1)}  # pixels a frame: camera, object


def film(pan, speed):
    """The truth, its turbulent frames, and where the background shows well clear of the object."""
    scene = cv2.resize(skimage.data.coffee(), (300, 200), interpolation=cv2.INTER_AREA)[40:]
    truth = np.stack([scene[:HEIGHT, 60 + pan * time :][:, :WIDTH] for time in range(COUNT)])
    background = np.ones(truth.shape[:3], bool)
    for time in range(COUNT if speed else 0):
        left = 10 + speed * time
        truth[time, 36:60, left : left + 24] = skimage.data.astronaut()[80:176:4, 176:272:4]
        background[time, 32:64, left - 4 : left + 28] = False
    frames = [
        turbulence.simulate(each, d_over_r0=2, count=1, noise=0.005, seed=seed) for seed, each in enumerate(truth)
    ]
    return truth, np.concatenate(frames), background


def warp_errors(frames, pan, background):
    """E_warp of each step, along the true motion of the background."""
    now, before = np.s_[1:, BORDER:-BORDER, BORDER : -BORDER - pan], np.s_[:-1, BORDER:-BORDER, BORDER + pan : -BORDER]
    change = np.square(frames[now] / 255 - frames[before] / 255).sum(-1)
    return np.average(change, (1, 2), weights=background[now] & background[before])


def cross_fade(tail, window, *_):
    shares = (torch.arange(len(tail)) + 1) / (len(tail) + 1)
    return iter([*tail.lerp(window[: len(tail)], shares.view(-1, 1, 1, 1)), *window[len(tail) :]])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", default="default")
    preset, settings = parser.parse_args().preset, WindowSettings()
    at_join = np.zeros(COUNT - 1, bool)
    for window in split_in_time(COUNT, settings)[1:]:
        at_join[window.start - 1 : window.start + settings.overlap] = True
    print("| scene | joined by | E_warp at joins | elsewhere | input's | PSNR |\n|---|---|--:|--:|--:|--:|")
    for name, (pan, speed) in SCENES.items():
        truth, frames, background = film(pan, speed)
        results = {"warp": turbulence.restore_video(frames, preset=preset).frames}
        with mock.patch("turbulence.restoration.windowed.schedule.join", cross_fade):
            results["cross-fade"] = turbulence.restore_video(frames, preset=preset).frames
        for way, result in results.items():
            errors, raw = (1e5 * warp_errors(each, pan, background) for each in (result, frames))
            cells = errors[at_join].mean(), errors[~at_join].mean(), raw.mean(), np.mean(list(map(psnr, result, truth)))
            print(f"| {name} | {way} |", *(f"{cell:.1f} |" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
