"""How things move from frame to frame: optical flow, E_warp, and tracked points."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, pairwise

import cv2
import numpy as np

from turbulence.evaluation.alignment import positions, resample
from turbulence.evaluation.footage import as_bytes, grey, levels
from turbulence.motion.optical_flow import inverse_search

_FINEST_FLOW = 2**20  # pixels; a larger frame's flow is found at half its size, or less
_REACH = 3  # pairs on each side over which the flow's shimmer is averaged out
_JOLT = 5.0  # how many times the rest a frame's rigid motion must be, to be the camera's and not the air's
_CUT = 0.25  # the share of pixels in view under which two frames show different things
_TRACKS = 80


def optical_flow(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of (H, W) bytes: `second` at p + flow(p) shows what `first` does at p."""
    return inverse_search(first, second, max(math.ceil(math.log(first.size / _FINEST_FLOW, 4)), 0))


def _squared_length(vectors: np.ndarray) -> np.ndarray:
    return vectors[..., 0] ** 2 + vectors[..., 1] ** 2


@dataclass(frozen=True)
class Motion:
    """From one frame to the next."""

    flow: np.ndarray  # (H, W, 2)
    visible: np.ndarray  # (H, W): false where the next frame hides the pixel

    def warp_error(self, frame: np.ndarray, following: np.ndarray, inner: tuple[slice, slice]) -> float | None:
        """The mean squared distance in RGB along the flow, grey being three equal channels. None if all is hidden."""
        change = grey((frame - resample(following, positions(self.flow))) ** 2)[inner][self.visible[inner]]
        return 3 * float(change.mean()) if change.size else None


def motions(frames: Iterable[np.ndarray]) -> Iterator[Motion]:
    """A pixel is hidden where the flows there and back disagree, by the test that Ruder et al. (2016) use."""
    for pair in pairwise(map(grey, frames)):
        black, white = levels(*pair)
        first, second = (as_bytes(frame, black, white) for frame in pair)
        there = optical_flow(first, second)
        back = resample(optical_flow(second, first), positions(there))
        slack = 0.5 + 0.01 * (_squared_length(there) + _squared_length(back))
        yield Motion(there, _squared_length(there + back) < slack)


def without_shimmer(raw: Iterable[Motion]) -> Iterator[Motion]:
    """Turbulent footage's motions, each averaged with its neighbours' but for jolts of the camera.

    The raw flow follows the shimmer, so that along it the footage itself would look steadier than its truth.
    """
    near: deque[Motion | None] = deque([None] * _REACH, 2 * _REACH + 1)
    for newest in chain(raw, [None] * _REACH):
        near.append(newest)
        if len(near) == near.maxlen and (motion := near[_REACH]):
            flows = [one.flow for one in near if one and (one is motion or one.visible.mean() > _CUT)]
            steady = reduce(np.add, flows) / len(flows)
            yield replace(motion, flow=steady + _jolt(motion.flow - steady))


def _jolt(flow: np.ndarray) -> np.ndarray | int:
    """The flow's affine part, if that is nearly all of it."""
    y = np.arange(flow.shape[0], dtype=np.float32)[:, None, None]
    x = np.arange(flow.shape[1], dtype=np.float32)[None, :, None]
    few = np.dstack(np.broadcast_arrays(np.float32(1), x[:, ::8], y[::8])).reshape(-1, 3)
    target = flow[::8, ::8].reshape(-1, 2)
    weights = np.linalg.lstsq(few, target)[0]
    rigid, rest = (np.median(_squared_length(part)) for part in (few @ weights, target - few @ weights))
    return weights[0] + x * weights[1] + y * weights[2] if rigid > _JOLT**2 * rest else 0


def flow_variation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The total variation of the flow between (H, W) bytes, at each pixel: the length of its gradient."""
    return np.sqrt(sum(map(_squared_length, np.gradient(optical_flow(first, second), axis=(0, 1)))))


def corners(frame: np.ndarray) -> np.ndarray:
    """Points of (H, W) bytes that are good to track, as (N, 2) x and y."""
    found = cv2.goodFeaturesToTrack(frame, _TRACKS, 0.02, max(frame.shape) / 16, blockSize=7)
    return np.empty((0, 2), np.float32) if found is None else found.reshape(-1, 2)


def klt_tracks(frames: Sequence[np.ndarray], points: np.ndarray) -> np.ndarray:
    """The points' (T, N, 2) paths through (H, W) bytes. A path is NaN once tracking back misses by over a pixel."""
    paths = np.full((len(frames), *points.shape), np.nan, np.float32)
    paths[0] = points
    for index, (first, second) in enumerate(pairwise(frames)):
        (alive,) = np.isfinite(paths[index, :, 0]).nonzero()
        if not len(alive):
            break
        start = paths[index, alive]
        there, found, _ = cv2.calcOpticalFlowPyrLK(first, second, start, None)
        back, _, _ = cv2.calcOpticalFlowPyrLK(second, first, there, None)
        kept = found.ravel().astype(bool) & (_squared_length(back - start) < 1)
        paths[index + 1, alive[kept]] = there[kept]
    return paths
