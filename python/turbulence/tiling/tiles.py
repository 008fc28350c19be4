"""Overlapping tiles that fade into one another."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")


@dataclass(frozen=True)
class TileSettings:
    size: int = 544
    """The longest side, in pixels. It bounds a method's memory."""
    overlap: int = 64
    """Must exceed the blur's reach plus the tilt, twice over, to hide the joins."""


@dataclass(frozen=True)
class PatchSettings:
    """The parts of a still from which its blur is estimated. They don't overlap."""

    size: int = 320
    """The longest side, in pixels. Larger ones show more of the tilt's reach, and take more memory."""
    most: int = 6
    """More give a steadier estimate, and each costs a registration."""
    over_noise: float = 6.0
    faint: float = 0.01
    """Sky has less slope than that many times the noise's, or than this share of the steepest. It tells of no blur."""
    margin: int = 24
    least: int = 96
    """Pixels of it that are kept around a target, and the least side that is left."""


@dataclass(frozen=True)
class Tile:
    rows: slice
    columns: slice

    def of(self, pictures: Tensor) -> Tensor:
        return pictures[..., self.rows, self.columns]

    @property
    def size(self) -> tuple[int, int]:
        return self.rows.stop - self.rows.start, self.columns.stop - self.columns.start

    def parts(self, settings: TileSettings) -> list["Tile"]:
        """This tile split further, in the whole picture's coordinates."""

        def moved(part: slice, whole: slice) -> slice:
            return slice(whole.start + part.start, whole.start + part.stop)

        return [
            Tile(moved(one.rows, self.rows), moved(one.columns, self.columns)) for one in split(self.size, settings)
        ]


def spans(length: int, size: int, overlap: int) -> list[slice]:
    """The fewest overlapping spans of one length, give or take one, that cover `length`.

    >>> spans(58, 36, 6)
    [slice(0, 32, None), slice(26, 58, None)]
    """
    count = max(1, math.ceil((length - overlap) / (size - overlap)))
    cuts = [round(index * (length - overlap) / count) for index in range(count + 1)]
    return [slice(cuts[index], cuts[index + 1] + overlap) for index in range(count)]


def split(size: Sequence[int], settings: TileSettings) -> list[Tile]:
    """The fewest tiles of one size, to a pixel, that cover a picture."""
    rows, columns = (spans(length, settings.size, settings.overlap) for length in size)
    return [Tile(row, column) for row in rows for column in columns]


def split_into_patches(size: Sequence[int], settings: PatchSettings) -> list[Tile]:
    return split(size, TileSettings(settings.size, overlap=0))


def _fade(span: slice, length: int, overlap: int) -> Tensor:
    """A tile's share along one axis. Its outer quarter of an overlap, which saw too little, counts for nothing."""
    at = torch.arange(span.start, span.stop) + 0.5
    inside = torch.full_like(at, overlap)
    if span.start > 0:
        inside = inside.minimum(at - span.start)
    if span.stop < length:
        inside = inside.minimum(span.stop - at)
    return torch.sin(math.pi / 2 * (2 * inside / overlap - 0.5).clamp(0, 1)) ** 2


def stitch(tiles: Sequence[Tile], pieces: Iterable[Tensor], settings: TileSettings) -> Tensor:
    """The whole (..., H, W) pictures from each tile's piece. One piece is held at a time."""
    height, width = tiles[-1].rows.stop, tiles[-1].columns.stop
    for tile, piece in zip(tiles, pieces, strict=True):
        if tile is tiles[0]:
            whole = piece.new_zeros(*piece.shape[:-2], height, width)
        share = _fade(tile.rows, height, settings.overlap)[:, None] * _fade(tile.columns, width, settings.overlap)
        tile.of(whole).addcmul_(piece, share.to(piece))
    return whole


def within_memory(attempt: Callable[[TileSettings], Result], settings: TileSettings) -> Result:
    """`attempt(settings)`, tried again with tiles of half the area for as long as a GPU runs out of memory."""
    while True:
        try:
            return attempt(settings)
        except torch.OutOfMemoryError:
            if settings.size <= 2 * settings.overlap:
                raise
        settings = replace(settings, size=max(round(0.7 * settings.size), 2 * settings.overlap))
