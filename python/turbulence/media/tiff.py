"""TIFF files, one frame a page."""

import logging
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from turbulence.errors import InputError
from turbulence.media.clip import Clip
from turbulence.media.formats import MAX_FRAMES, check_size
from turbulence.media.reading import Damaged, attempt, damaged, orient, reading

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
            pages = islice(tiff.pages, MAX_FRAMES + 1)
            self._pages = [number for number, page in enumerate(pages) if not page.aspage().is_reduced]
            if not self._pages:
                raise damaged(path)
            super().__init__([path], len(self._pages), len(self._pages) <= MAX_FRAMES and _chain_is_broken(tiff))

    def _decode(self, indices: Sequence[int]) -> Iterator[np.ndarray | Damaged]:
        path = self.files[0]

        def decode(index: int) -> np.ndarray:
            with reading(path, Exception):
                page = tiff.pages[self._pages[index]].aspage()
                _check_page(path, page)
                return _to_frame(page)

        with reading(path, Exception), tifffile.TiffFile(path) as tiff:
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


def _to_frame(page: tifffile.TiffPage) -> np.ndarray:
    samples = page.asarray(squeeze=False)[:, 0]  # (planes, H, W, interleaved); one of the two counts is 1
    samples = np.moveaxis(samples, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
    if _is_rgb(page):
        frame = _to_frame_dtype(samples[..., :3], page.bitspersample)
    elif page.photometric == PHOTOMETRIC.PALETTE:
        frame = np.asarray(page.colormap).T[samples[..., 0].astype(np.intp)]
    else:
        frame = _to_frame_dtype(samples[..., 0], page.bitspersample)
        if page.photometric == PHOTOMETRIC.MINISWHITE and frame.dtype.kind == "u":
            frame = ~frame
    return orient(frame, *_ORIENTATIONS.get(page.tags.valueof("Orientation"), (False, False, False)))


def _to_frame_dtype(samples: np.ndarray, bits: int) -> np.ndarray:
    """Unsigned samples of up to 16 bits go to the full scale of uint8 or uint16. Others become floats, unscaled."""
    if samples.dtype.kind not in "bu" or samples.itemsize > 2:
        return samples.astype(np.promote_types(samples.dtype, np.float32), copy=False)
    if bits in (8, 16):
        return samples
    dtype, white = (np.uint8, 255) if bits < 8 else (np.uint16, 65535)
    return np.rint(samples * (white / (2**bits - 1))).astype(dtype)
