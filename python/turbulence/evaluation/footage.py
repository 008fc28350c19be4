"""Whatever can be scored, as float32 (H, W, C) frames with 1 as white, read one at a time."""

import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np

from turbulence import media
from turbulence.errors import InputError
from turbulence.media.clip import Region
from turbulence.pixels import Pictures, as_float, as_tensor, is_one_picture
from turbulence.preprocess.remarks import counted

Source = str | os.PathLike[str] | media.Clip | Pictures | Collection[Pictures]
"""A path, a clip, one picture, or frames as NumPy (T, H, W[, C]), torch (T, C, H, W) or a list."""


def as_frame(picture: Pictures) -> np.ndarray:
    return as_float(as_tensor(picture)).cpu().permute(1, 2, 0).contiguous().numpy()


def grey(frame: np.ndarray) -> np.ndarray:
    """(H, W, C) -> (H, W). A product, as NumPy's mean over a short last axis is several times slower."""
    return frame @ np.full(frame.shape[-1], 1 / frame.shape[-1], np.float32)


def levels(*frames: np.ndarray) -> tuple[float, float]:
    """Black and white for an 8-bit copy. Footage that uses little of its scale, or another scale, is stretched."""
    low, high = np.percentile([frame[::4, ::4] for frame in frames], [0.1, 99.9]).tolist()
    usual = low > -0.1 and high < 1.1 and high - low > 0.2
    return (0, 1) if usual or low == high else (low, high)


def as_bytes(frame: np.ndarray, black: float, white: float) -> np.ndarray:
    return ((frame - black) * (255 / (white - black))).clip(0, 255).round().astype(np.uint8)


@dataclass(frozen=True)
class ScoredFrames:
    name: str  # what a message calls it
    pictures: media.Clip | Collection[Pictures]
    indices: range
    rows: range
    columns: range
    paths: list[Path]  # the files and the folder that it is read from
    forgiving: bool = False  # an intact frame stands in for a damaged one

    @classmethod
    def open(cls, source: Source, name: str) -> Self:
        if isinstance(source, str | os.PathLike):
            name, source = os.fspath(source), media.open_clip(source)
        elif isinstance(source, media.Clip):
            name = str(source.paths[0])
        paths = source.paths if isinstance(source, media.Clip) else []
        if is_one_picture(source):
            source = [source]  # type: ignore[list-item]
        if not (hasattr(source, "__len__") and len(source)):
            raise InputError(f"{name} must be a path, a picture, or an array or list of at least one frame.")
        first = source.first() if isinstance(source, media.Clip) else next(iter(source))
        _, height, width = as_tensor(first).shape
        return cls(name, source, range(len(source)), range(height), range(width), paths)

    def __len__(self) -> int:
        return len(self.indices)

    def __str__(self) -> str:
        return f"{counted(len(self), 'frame')} of {len(self.columns)} x {len(self.rows)}"

    @property
    def size(self) -> tuple[int, int]:
        """Height and width."""
        return len(self.rows), len(self.columns)

    def __getitem__(self, frames: slice) -> Self:
        return replace(self, indices=self.indices[frames])

    def crop(self, x: int, y: int, width: int, height: int) -> Self:
        rows, columns = self.rows[y : y + height], self.columns[x : x + width]
        if min(x, y) < 0 or (len(rows), len(columns)) != (height, width):
            raise InputError(f"The region {x},{y},{width},{height} (X,Y,W,H) reaches outside {self.name}: {self}.")
        return replace(self, rows=rows, columns=columns)

    def cut(self, frames: slice | None, roi: Region | None) -> Self:
        """The part that `restore` reads with these options. One picture stays one picture."""
        part = self[frames] if frames and len(self) > 1 else self
        if not part or part.indices.step < 0:
            raise InputError(f"--frames must select frames, in order, from {self.name}: {self}.")
        return part.crop(*roi) if roi else part

    def spread(self, count: int) -> Self:
        """At most `count` frames, evenly spaced."""
        step = -(-len(self) // count)
        return self[(len(self) - 1) % step // 2 :: step]

    def middle(self, count: int) -> Self:
        """At most `count` consecutive frames."""
        return self[max(len(self) - count, 0) // 2 :][:count]

    def __iter__(self) -> Iterator[np.ndarray]:
        frames = slice(self.indices.start, self.indices[-1] + 1, self.indices.step)
        if not isinstance(self.pictures, media.Clip):
            return self._from_arrays(islice(self.pictures, frames.start, frames.stop, frames.step))
        region = self.columns.start, self.rows.start, len(self.columns), len(self.rows)
        if not self.forgiving:
            return map(as_frame, self.pictures.select(frames, region))
        return map(as_frame, _salvaged(self.pictures, frames, region))

    def _from_arrays(self, pictures: Iterable[Pictures]) -> Iterator[np.ndarray]:
        shape = None
        for index, picture in zip(self.indices, pictures, strict=True):
            whole = as_frame(picture)
            shape = shape or whole.shape
            frame = whole[self.rows.start : self.rows.stop, self.columns.start : self.columns.stop]
            if whole.shape != shape or frame.shape[:2] != self.size:
                raise InputError(f"Frame {index} of {self.name} is {tuple(picture.shape)}, unlike those before it.")
            if not np.isfinite(frame).all():
                raise InputError(f"Frame {index} of {self.name} holds NaN or infinite values.")
            yield np.ascontiguousarray(frame)

    def first(self) -> np.ndarray:
        return next(iter(self[:1]))


def _salvaged(clip: media.Clip, frames: slice, region: Region) -> Iterator[np.ndarray]:
    held = None
    for frame in clip.salvage(frames, region):
        held = held if frame is None else frame
        yield clip.first(slice(None), region) if held is None else held
