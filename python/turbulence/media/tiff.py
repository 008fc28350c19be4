"""TIFF files, one frame a page."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from turbulence.errors import InputError
from turbulence.media.clip import Clip
from turbulence.media.formats import check_count, check_size
from turbulence.media.reading import Damaged, attempt, damaged, orient, reading
from turbulence.media.samples import Samples, map_array

MAX_SAMPLES = 4  # RGB and alpha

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
    """The pages of a TIFF file, less its thumbnails."""

    def __init__(self, path: Path) -> None:
        # On bad data, tifffile and its codecs raise exceptions of every kind.
        with reading(path, Exception), tifffile.TiffFile(path) as tiff:
            count, imagej = len(tiff.pages), tiff.imagej_metadata or {}
            check_count(path, count)
            if 1 < imagej.get("channels", 1) < imagej.get("images", 1):
                raise InputError(f"{path} has a page for each channel. Save it as RGB, or save one channel.")
            # Parsing every page is slow. Thumbnails come first, last, or after each picture.
            self._pages: Sequence[int] = range(count)
            if any(tiff.pages[number].aspage().is_reduced for number in {0, min(1, count - 1), count - 1}):
                self._pages = [number for number, page in enumerate(tiff.pages) if not page.aspage().is_reduced]
            if not self._pages:
                raise damaged(path)
            # Past 4 GB, ImageJ describes the first page alone, and lays the other frames after it.
            may_be_more = count == 1 and (imagej.get("images", 1) > 1 or tiff.is_shaped)
            self._undescribed = may_be_more and tiff.series[0].is_truncated
            frames = tiff.series[0].size // tiff.pages.first.size if self._undescribed else len(self._pages)
            super().__init__([path], frames, _chain_is_broken(tiff))

    def _decode(self, indices: Sequence[int]) -> Iterator[Samples | Damaged]:
        path = self.files[0]

        def decode(index: int) -> Samples:
            with reading(path, Exception):
                page = tiff.pages[0 if self._undescribed else self._pages[index]].aspage()
                _check_page(path, page)
                if page.is_final and page.dtype is not None:
                    offset = page.dataoffsets[0] + self._undescribed * index * page.nbytes
                    return _samples(page, map_array(file, offset, page.dtype.newbyteorder(tiff.byteorder), page.shaped))
                return _samples(page, page.asarray(squeeze=False))

        with reading(path, Exception), tifffile.TiffFile(path) as tiff, path.open("rb") as file:
            yield from (attempt(decode, index) for index in indices)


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
