"""Laying a result on its truth: the one smooth warp that no method can see, and a truth that was shot apart."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from turbulence.errors import InputError

# These define the aligned scores, so they are not settings. All are in pixels, but for the damping.
_SCALES = (2.5, 1.5, 0.8)
_STEPS_A_SCALE = 4
_WINDOW = 4.0
_SMOOTHNESS = 1.5
_LONGEST_STEP = 0.5
_DAMPING = 2e-5  # a squared slope; flatter places follow their neighbours
_WHITE = np.float32(65535)


def gaussian(picture: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(picture, (0, 0), sigma)


def central_slopes(picture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along x, and along y."""
    along_y, along_x = np.gradient(picture, axis=(0, 1))
    return along_x, along_y


def positions(flow: np.ndarray) -> np.ndarray:
    """An (H, W, 2) flow, as dx and dy -> where each pixel reads from."""
    places = flow.astype(np.float32)
    places[..., 0] += np.arange(flow.shape[1], dtype=np.float32)
    places[..., 1] += np.arange(flow.shape[0], dtype=np.float32)[:, None]
    return places


def resample(picture: np.ndarray, places: np.ndarray, kernel: int = cv2.INTER_CUBIC) -> np.ndarray:
    return cv2.remap(picture, places, None, kernel, borderMode=cv2.BORDER_REFLECT_101).reshape(picture.shape)


def find_alignment(pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The positions that lay every (H, W) frame on its truth at once: Lucas-Kanade, coarse to fine."""
    held = [(np.array(pair).clip(0, 1) * _WHITE).round().astype(np.uint16) for pair in pairs]  # at half the memory
    flow = np.zeros((*held[0].shape[1:], 2), np.float32)
    for scale in np.repeat(_SCALES, _STEPS_A_SCALE):
        flow = gaussian(flow + _step(held, scale, positions(flow)), _SMOOTHNESS)
    return positions(flow)


def _step(pairs: Sequence[np.ndarray], scale: float, places: np.ndarray) -> np.ndarray:
    """The least-squares shift in each window."""
    sums = np.zeros((5, *places.shape[:2]), np.float32)
    for pair in pairs:
        frame, target = (gaussian(one / _WHITE, scale) for one in pair)
        frame = resample(frame, places)
        x, y = central_slopes(cv2.addWeighted(frame, 0.5, target, 0.5, 0))
        miss = target - frame
        for total, factors in zip(sums, [(x, x), (y, y), (x, y), (x, miss), (y, miss)], strict=True):
            cv2.accumulateProduct(*factors, total)
    xx, yy, xy, pull_x, pull_y = (gaussian(total, _WINDOW) / len(pairs) for total in sums)
    xx, yy = xx + _DAMPING, yy + _DAMPING
    determinant = xx * yy - xy * xy
    step = cv2.merge([(yy * pull_x - xy * pull_y) / determinant, (xx * pull_y - xy * pull_x) / determinant])
    return step.clip(-_LONGEST_STEP, _LONGEST_STEP)


def lay(frame: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Lanczos, since a softer kernel would cost a sharp result more than the alignment gains it."""
    return resample(frame, places, cv2.INTER_LANCZOS4).clip(0, 1)


@dataclass(frozen=True)
class Match:
    """The shift and exposure that take a result to a truth which was shot apart from the footage."""

    places: np.ndarray
    gain: float
    offset: float

    @classmethod
    def fit(cls, picture: np.ndarray, truth: np.ndarray, inner: tuple[slice, slice], name: str) -> Self:
        """From two (H, W) pictures."""
        try:
            _, transform = cv2.findTransformECC(truth, picture, np.eye(2, 3, dtype=np.float32), cv2.MOTION_TRANSLATION)
        except cv2.error:
            raise InputError(f"{name} can't be matched: no shift lays it on the truth.") from None
        places = positions(np.broadcast_to(transform[:, 2], (*truth.shape, 2)).copy())
        gain, offset = np.polyfit(resample(picture, places)[inner].astype(float).ravel(), truth[inner].ravel(), 1)
        return cls(places, float(gain), float(offset))

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        return (self.gain * resample(frame, self.places) + self.offset).clip(0, 1)
