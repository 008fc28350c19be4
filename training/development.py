"""The footage to tune on: photographs and drawings, which no weight has seen, under every kind of air."""

import cv2
import numpy as np
import skimage.data
import torch
from numpy.random import Generator

from training import footage
from training.footage import draw_film, draw_still
from training.scenes import Picture, draw_scene, log_uniform
from training.sequences import MARGIN, SimulatedFootage
from training.subjects import night, planet, sign

PHOTOS = (
    *("astronaut", "brick", "cat", "coffee", "coins", "grass", "gravel", "hubble_deep_field"),
    *("immunohistochemistry", "moon", "page", "retina", "rocket", "text"),
)
KINDS = (*footage.KINDS, *["camera"] * 2)
DRAWN_SHARE = 0.25
SIDE, FRAMES = 160, 24
STILLS, FILMS, SPLITS = 2, 3, 4  # streams of seeds; training has others


def paint(random: Generator, size: int) -> Picture:
    """Part of a photograph, at up to its full scale, or now and then a drawn scene, sign, planet or night."""
    if random.random() < DRAWN_SHARE:
        return random.choice([draw_scene, sign, sign, planet, night])(random, size).clip(0, 1)
    photo = np.atleast_3d(getattr(skimage.data, random.choice(PHOTOS))())
    photo = np.pad(photo, [*((0, max(size - side, 0)) for side in photo.shape[:2]), (0, 0)], "reflect")
    side = round(log_uniform(random, size, min(photo.shape[:2])))
    y, x = (random.integers(length - side + 1) for length in photo.shape[:2])
    part = cv2.resize(photo[y : y + side, x : x + side].astype(np.float32), (size, size), interpolation=cv2.INTER_AREA)
    return np.broadcast_to(np.atleast_3d(part), (size, size, 3)) / np.float32(255)


def kind_of(seed: int) -> str:
    return KINDS[seed % len(KINDS)]


def scene(random: Generator) -> torch.Tensor:
    """(1, 1 or 3, H, W), with its margin."""
    picture = torch.from_numpy(paint(random, SIDE + 2 * MARGIN)).permute(2, 0, 1).contiguous()[None]
    return picture[:, :1] if torch.equal(picture[:, 0], picture[:, 2]) else picture


def still(seed: int) -> SimulatedFootage:
    """8 to 100 frames, most often about 20."""
    random = np.random.default_rng([seed, STILLS])
    count = int(log_uniform(random, 8, 100) if random.random() < 0.3 else log_uniform(random, 14, 28))
    return draw_still(random, SIDE, count, paint, kind_of(seed))


def film(seed: int) -> SimulatedFootage:
    return draw_film(np.random.default_rng([seed, FILMS]), SIDE, FRAMES, paint, kind_of(seed))
