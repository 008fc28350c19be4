"""TIFF files, one frame a page."""

import logging
import math
import operator
import string
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate
from pathlib import Path

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from turbulence.errors import InputError
from turbulence.media.clip import Clip
from turbulence.media.formats import check_count, check_size
from turbulence.media.layout import Layout
from turbulence.media.playback import Playback
from turbulence.media.reading import Choices, Damaged, attempt, damaged, orient, reading
from turbulence.media.samples import Samples, map_array
from turbulence.media.still_tags import aspect_of, exif_time

MAX_SAMPLES = 4  # RGB and alpha
_AXES = str.maketrans(dict.fromkeys(string.ascii_uppercase, "?") | {"T": "T", "Y": "H", "X": "W", "S": "C", "C": "K"})

# The Orientation tag's values, as (transpose, flip x, flip y).
_ORIENTATIONS = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}

# With no handler, logging prints tifffile's remarks on damaged files to stderr.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class TiffStack(Clip):
    """The pages of a TIFF file, less its thumbnails and other channels."""

    def __init__(self, path: Path, choices: Choices) -> None:
        # On bad data, tifffile and its codecs raise exceptions of every kind.
        with reading(path, Exception), _open(path) as tiff:
            count, cut_short = len(tiff.pages), _chain_is_broken(tiff)
            check_count(path, count)
            described = tiff.is_ome or (not cut_short and (tiff.is_imagej or tiff.is_shaped))
            series = max(tiff.series, key=lambda each: each.size) if described else None
            # Past 4 GB, ImageJ describes the first page alone, and lays the other frames after it.
            self._undescribed = series is not None and series.is_truncated
            pages, stated = _grid(tiff, series)
            if not pages.size:
                raise damaged(path)
            page = tiff.pages[0 if self._undescribed else int(pages.flat[0])].aspage()
            self._pages, self._picked = pages.reshape(-1), False
            self._layout: Layout | None = None
            if choices.axes or stated.strip("?T") or pages.ndim > 1:
                self._arrange(path, pages, stated, page, choices)
            count = len(self._pages) if self._layout is None else self._layout.count
            super().__init__([path], count, cut_short, choices)
            self._tags = _tags(page)
            if series is not None and series.kind == "ome" and pages.size < len(tiff.pages):
                self.remarks.append(f"Skipped the pages of {path} that are not of its main image.")
        if series is not None and series.kind == "shaped" and series.axes == "QYX":
            self._check_time_is_first()

    def playback(self, frames: slice) -> Playback:
        return self._tags

    def _arrange(self, path: Path, pages: np.ndarray, stated: str, page: tifffile.TiffPage, choices: Choices) -> None:
        """Find each frame's page. Axes that cut across the pages leave a layout of the whole array."""
        own = page.axes.translate(_AXES)
        layout = Layout.of(path, (*pages.shape, *page.shape), choices, (stated + own)[: pages.ndim + page.ndim])
        if layout.axes[pages.ndim :] != own:
            self._layout, self._picked = layout, layout.channel is not None
            return
        axes = layout.axes[: pages.ndim]
        if "C" in axes and layout.channel is None:  # a page for each colour
            self._layout = layout
            return
        self._picked = "C" in axes
        self._pages = pages[tuple(layout.channel if axis == "C" else slice(None) for axis in axes)].reshape(-1)

    def _decode(self, indices: Sequence[int]) -> Iterator[Samples | Damaged]:
        path, layout = self.files[0], self._layout

        def read(number: int) -> tuple[tifffile.TiffPage, np.ndarray]:
            page = tiff.pages[0 if self._undescribed else number].aspage()
            _check_page(path, page)
            if not page.is_final or page.dtype is None:
                return page, page.asarray(squeeze=False)
            offset = page.dataoffsets[0] + self._undescribed * number * page.nbytes
            return page, map_array(file, offset, page.dtype.newbyteorder(tiff.byteorder), page.shaped)

        def decode(index: int) -> Samples:
            with reading(path, Exception):
                if layout is None:
                    return replace(_samples(*read(int(self._pages[index]))), picked=self._picked)
                if layout.frames_apart and len(self._pages) % layout.count == 0:
                    numbers = self._pages.reshape(layout.count, -1)[index]
                    stored = np.stack([read(int(number))[1] for number in numbers]).reshape(layout.frame_shape)
                else:
                    stored = whole().reshape(layout.shape)[layout.frame(index)]
                return Samples(layout.picture(stored), tiff.pages.first.bitspersample, picked=self._picked)

        whole = cache(lambda: np.stack([np.array(read(int(number))[1]) for number in self._pages]))
        with reading(path, Exception), _open(path) as tiff, path.open("rb") as file:
            yield from (attempt(decode, index) for index in indices)


def _open(path: Path) -> tifffile.TiffFile:
    return tifffile.TiffFile(path, _multifile=False)  # OME's metadata may name other files


def _grid(tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries | None) -> tuple[np.ndarray, str]:
    """The numbers of the pictures' pages, on the axes that the file's metadata gives them, and those axes.

    The axes go on into the page, if the metadata says that it is no picture.
    """
    count, imagej = len(tiff.pages), tiff.imagej_metadata or {}
    if series is not None and series.size > series.keyframe.size and series.kind != "generic":
        ndim = list(accumulate(series.shape, operator.mul)).index(series.size // series.keyframe.size) + 1
        axes = (series.axes if "Y" in series.axes[:ndim] else series.axes[:ndim]).translate(_AXES)
        shape, is_rgb = series.shape[:ndim], series.keyframe.samplesperpixel > 2
        if axes == "K" and (is_rgb or (series.kind == "imagej" and shape[0] > MAX_SAMPLES)):
            axes = "T"  # tifffile labels any stack as channels
        runs_on = axes in ("?", "T") and sum(each.keyframe.shape == series.keyframe.shape for each in tiff.series) > 1
        if series.kind == "ome" and not runs_on:
            return _present(np.reshape([-1 if page is None else page.index for page in series], shape)), axes
        if not runs_on and (series.is_truncated or math.prod(shape) <= count):
            start = 0 if series.is_truncated else series.keyframe.index  # a thumbnail may come first
            return start + np.arange(math.prod(shape)).reshape(shape), axes
    if 1 < (channels := imagej.get("channels", 1)) < imagej.get("images", 1):  # of a file that was cut short
        return np.arange(count - count % channels).reshape(-1, channels), "TK"
    # Parsing every page is slow. Thumbnails come first, last, or after each picture.
    ends = [tiff.pages[number].aspage() for number in {0, min(1, count - 1), count - 1}]
    if any(page.is_reduced for page in ends):
        return np.array([number for number, page in enumerate(tiff.pages) if not page.aspage().is_reduced]), "T"
    return np.arange(count), "T"


def _present(pages: np.ndarray) -> np.ndarray:
    """OME's metadata also lists the pages of other files, and of frames that were never taken, here -1."""
    for axis in range(pages.ndim):
        pages = pages.compress(np.moveaxis(pages >= 0, axis, 0).reshape(pages.shape[axis], -1).any(1), axis)
    return pages[(pages >= 0).reshape(len(pages), -1).all(1)]


def _tags(page: tifffile.TiffPage) -> Playback:
    transposed = page.tags.valueof("Orientation") in range(5, 9)
    return Playback(aspect=aspect_of(page.resolution, transposed), created=exif_time(page.tags.valueof("DateTime")))


def _chain_is_broken(tiff: tifffile.TiffFile) -> bool:
    """Each page points to the next, and the last to 0. tifffile stops without an exception at a bad pointer."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    return tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize)


def _check_page(path: Path, page: tifffile.TiffPage) -> None:
    check_size(path, page.imagewidth, page.imagelength)
    check_size(path, page.tilewidth, page.tilelength)
    ends = [offset + count for offset, count in zip(page.dataoffsets, page.databytecounts, strict=True)]
    if page.dtype is None or not page.size or max(ends) > page.parent.filehandle.size:
        raise damaged(path)
    is_grey = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE)
    fits = page.samplesperpixel <= 2 if is_grey else _is_rgb(page) and 3 <= page.samplesperpixel <= MAX_SAMPLES
    if not fits or page.imagedepth > 1 or page.dtype.kind == "c":
        raise InputError(f"{path} is neither a grey nor an RGB picture. Convert it to one of those.")


def _is_rgb(page: tifffile.TiffPage) -> bool:
    """The JPEG decoder turns YCbCr into RGB."""
    is_jpeg = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    return is_jpeg or page.photometric == PHOTOMETRIC.RGB


def _samples(page: tifffile.TiffPage, stored: np.ndarray) -> Samples:
    """`stored` is (planes, 1, H, W, interleaved); one of the two counts is 1."""
    channels = stored[0, 0] if len(stored) == 1 else np.moveaxis(stored[:, 0, ..., 0], 0, -1)
    channels = orient(channels, *_ORIENTATIONS.get(page.tags.valueof("Orientation"), (False, False, False)))
    if _is_rgb(page):
        return Samples(channels[..., :3], page.bitspersample)
    if page.photometric == PHOTOMETRIC.PALETTE:
        return Samples(_palette(np.asarray(page.colormap).T)[channels[..., 0].astype(np.intp)])
    return Samples(channels[..., 0], page.bitspersample, white_is_zero=page.photometric == PHOTOMETRIC.MINISWHITE)


def _palette(colours: np.ndarray) -> np.ndarray:
    """TIFF's palettes are always 16-bit RGB, though most hold 8-bit colours, or greys."""
    if not (colours % 256).any() or not (colours % 257).any():
        colours = (colours >> 8).astype(np.uint8)
    return colours[:, 0] if (colours == colours[:, :1]).all() else colours
