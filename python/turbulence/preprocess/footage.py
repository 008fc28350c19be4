"""The caller's frames, checked and cut to the region, to be read in any number of passes."""

import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from turbulence.errors import InputError
from turbulence.media.clip import Clip, Region
from turbulence.media.dead_pixels import are_dead, fill, usual_share
from turbulence.media.formats import MAX_FRAMES
from turbulence.media.reading import spread
from turbulence.pixels import Kind, Pictures, as_tensor
from turbulence.preprocess.spool import Spool

SMALLEST_SIDE = 16
_SHORT = 24  # a clip of up to this many frames is decoded once, and held


def _crop(frame: Tensor, roi: Region | None) -> Tensor:
    _, height, width = frame.shape
    x, y, w, h = roi or (0, 0, width, height)
    if min(x, y) < 0 or x + w > width or y + h > height:
        raise InputError(f"the region {x},{y},{w},{h} (X,Y,W,H) reaches outside the {width} x {height} frames")
    if min(w, h) < SMALLEST_SIDE:
        raise InputError(f"{w} x {h} is too small to restore: each side needs at least {SMALLEST_SIDE} pixels")
    return frame[:, y : y + h, x : x + w].contiguous()


def _describe(frame: Tensor) -> str:
    channels, height, width = frame.shape
    return f"{width} x {height} {'grey' if channels == 1 else 'RGB'} {str(frame.dtype).removeprefix('torch.')}"


def _check(source: object, frames: slice) -> None:
    if isinstance(source, np.ndarray | Tensor):
        if source.ndim not in ((4,) if isinstance(source, Tensor) else (3, 4)):
            raise InputError(f"frames must be NumPy (T, H, W[, C]) or torch (T, C, H, W), got {tuple(source.shape)}")
    elif isinstance(source, str | bytes) or not isinstance(source, Iterable):
        way_out = ". Open a path with turbulence.media.open_clip" * isinstance(source, str | os.PathLike)
        raise InputError(f"frames must be an array or an iterable of arrays, got {type(source).__name__}{way_out}")
    if min(frames.start or 0, frames.stop or 0) < 0 or (frames.step is not None and frames.step < 1):
        raise InputError(f"frames must count forwards from 0, got {frames}")


class Footage:
    """Arrays, sequences and clips are read where they are. Any other iterable is read once, into a temporary file.

    A *position* counts the chosen frames from 0, and `indices[position]` is that frame's number in the source.
    """

    kind: Kind
    """Known once a frame has been read."""

    def __init__(self, source: Pictures | Iterable[Pictures], frames: slice, roi: Region | None) -> None:
        _check(source, frames)
        self._roi, self._first = roi, ""
        self._source: Pictures | Sequence[Pictures] | Clip | Spool
        self._held: list[Tensor | None] = []
        if isinstance(source, np.ndarray | Tensor | Sequence | Clip):
            self._source, self.indices = source, range(len(source))[frames]
        else:
            self._source, numbers = Spool(), range(sys.maxsize)[frames]
            pictures = itertools.islice(source, frames.start, frames.stop, frames.step)
            for index, picture in zip(numbers, pictures, strict=False):
                if len(self._source) == MAX_FRAMES:
                    raise InputError(f"there are more than {MAX_FRAMES:,} frames, the limit")
                self._source.append(self._checked(index, picture, roi))
            self.indices = numbers[: len(self._source)]
        if isinstance(source, Clip):
            source.check_not_mosaic(frames, roi)  # also refuses a selection that the clip can't give
            if len(self) <= _SHORT:
                self._held = list(self.salvage(range(len(self))))

    def __len__(self) -> int:
        return len(self.indices)

    def whole_size(self) -> tuple[int, int]:
        """The height and width of the source's frames, before the region is cut."""
        if isinstance(self._source, Clip):
            height, width = self._source.first(slice(self.indices.start, self.indices.stop, self.indices.step)).shape[
                :2
            ]
            return height, width
        next(self.salvage([0]))
        return self._size

    def salvage(self, positions: Sequence[int]) -> Iterator[Tensor | None]:
        """The (C, H, W) frames at these rising positions, on the CPU, in the type of number that they came in.

        A frame that can't be decoded, or that holds NaN or infinite values beyond any dead pixels, is None.
        """
        source, indices = self._source, [self.indices[position] for position in positions]
        if self._held or not indices:
            return (self._held[position] for position in positions)
        if isinstance(source, Clip):
            numbered = zip(indices, source.take(indices, self._roi), strict=True)
            return (None if picture is None else self._checked(index, picture, None) for index, picture in numbered)
        return (self._if_finite(self._given(position)) for position in positions)

    def read(self, positions: Sequence[int]) -> Iterator[Tensor]:
        """Like `salvage`, for frames that are known to be intact."""
        for position, frame in zip(positions, self.salvage(positions), strict=True):
            if frame is None:
                raise InputError(f"frame {self.indices[position]} can't be decoded, or holds NaN or infinite values")
            yield frame

    def _given(self, position: int) -> Tensor:
        source, index = self._source, self.indices[position]
        assert not isinstance(source, Clip)
        return source[[position]][0] if isinstance(source, Spool) else self._checked(index, source[index], self._roi)

    @cached_property
    def _dead_share(self) -> float:
        return usual_share(~self._given(position).isfinite().numpy() for position in spread(range(len(self)), 5))

    def _if_finite(self, frame: Tensor) -> Tensor | None:
        """With its dead pixels filled in."""
        if not frame.is_floating_point() or all(end.float().isfinite() for end in frame.aminmax()):
            return frame
        picture = frame.double().movedim(0, -1).numpy()
        if not are_dead(holes := ~np.isfinite(picture), self._dead_share):
            return None
        return torch.from_numpy(fill(picture, holes)).movedim(-1, 0).to(frame.dtype).contiguous()

    def _checked(self, index: int, picture: Pictures, roi: Region | None) -> Tensor:
        frame = as_tensor(picture)
        if not self._first:
            self.kind, self._first = Kind.of(picture), _describe(frame)
            self._size = frame.shape[1], frame.shape[2]
        if _describe(frame) != self._first:
            raise InputError(f"frame {index} is {_describe(frame)}, but the frames before it are {self._first}")
        return _crop(frame, roi).cpu()
