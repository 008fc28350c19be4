"""The photographs that join the drawn scenes: those of Debian's lomiri-wallpapers-16.04 under CC BY 4.0 or CC0."""

import functools
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from training.scenes import Picture, log_uniform

FOLDER = Path("/usr/share/backgrounds")
# Each name credits its author. "seeding" is CC0.
NAMES = (
    *(f"{title}_by_Aitzol_Berasategi" for title in ("aitzgorri", "friends", "life", "picosdeeuropa", "sunset")),
    *("Picture_0B_by_freespace", "Picture_1A_by_freespace", "Wine_by_Jakkub_Mede", "seeding_by_Clements_Engelhardt"),
)
_SHARES = np.array([3, 3, 4, 4, 1, 1, 1, 3, 0.5])  # less for those that are partly out of focus
_SHORTER_SIDE = 1100  # pixels, at which they are sharp


@functools.cache
def _photograph(name: str) -> NDArray[np.uint8]:
    picture = cv2.imdecode(np.fromfile(FOLDER / f"{name}.jpg", np.uint8), cv2.IMREAD_COLOR_RGB)
    scale = min(_SHORTER_SIDE / min(picture.shape[:2]), 1)
    return cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def cut_photograph(random: Generator, size: int) -> Picture:
    """Part of one, reduced and turned: (size, size, 3) in [0, 1]."""
    photograph = _photograph(random.choice(NAMES, p=_SHARES / _SHARES.sum()))
    side = round(log_uniform(random, min(1.3 * size, _SHORTER_SIDE), min(photograph.shape[:2])))
    y, x = (random.integers(length - side + 1) for length in photograph.shape[:2])
    part = cv2.resize(photograph[y : y + side, x : x + side], (size, size), interpolation=cv2.INTER_AREA)
    part = np.rot90(part, random.integers(4))[..., random.permutation(3) if random.random() < 0.4 else slice(None)]
    part = np.ascontiguousarray(part, np.float32) / 255
    return (part + random.uniform(0, 0.8) * (part - cv2.GaussianBlur(part, (0, 0), 0.8))).clip(0, 1)
