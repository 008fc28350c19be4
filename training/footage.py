"""Stills and films of every kind of air and camera."""

import torch
from numpy.random import Generator
from torch import Tensor

from training import sequences
from training.cameras import film_through_water, film_with_camera
from training.films import Film, Painter
from training.sequences import MARGIN, SimulatedFootage
from turbulence.signal.filters import luma

CAMERAS = ("camera", "camcorder", "telescope")
KINDS = (*sequences.KINDS, *CAMERAS, "water")
PLAIN = "plain"  # any kind with no camera
_CAMERA_SHARE, _COLOUR_SHARE = 0.58, 0.4
_LARGEST_STILL, _LARGEST_FILM = 5.5, 2.0  # times the scene's size


def _shoot(random: Generator, scene: Tensor, count: int, kind: str | None) -> SimulatedFootage:
    scene = scene if random.random() < _COLOUR_SHARE else luma(scene)
    if kind == "water":
        return film_through_water(random, scene, count)
    if kind in CAMERAS or (kind is None and random.random() < _CAMERA_SHARE):
        largest = _LARGEST_STILL if len(scene) == 1 else _LARGEST_FILM
        return film_with_camera(random, scene, count, largest, kind or "camera")
    return sequences.draw_footage(random, scene.clamp(max=1), count, None if kind == PLAIN else kind)


def draw_still(random: Generator, size: int, count: int, paint: Painter, kind: str | None = None) -> SimulatedFootage:
    scene = torch.from_numpy(paint(random, size + 2 * MARGIN)).permute(2, 0, 1).contiguous()
    return _shoot(random, scene[None], count, kind)


def draw_film(random: Generator, size: int, count: int, paint: Painter, kind: str | None = None) -> SimulatedFootage:
    return _shoot(random, Film(random, size + 2 * MARGIN, count, paint).frames(), count, kind)
