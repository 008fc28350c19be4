"""The caller's own mask of overlays, checked against the frames."""

import os

import numpy as np
import torch
from torch import Tensor

from turbulence.errors import InputError
from turbulence.media import read_still
from turbulence.media.clip import Region
from turbulence.pixels import Pictures, as_float, as_tensor
from turbulence.signal.filters import luma

MaskSource = str | os.PathLike[str] | Pictures


def _white(mask: MaskSource) -> Tensor:
    picture = read_still(os.fspath(mask)) if isinstance(mask, str | os.PathLike) else mask
    if isinstance(picture, Tensor):
        picture = picture.float() if picture.dtype == torch.bool else picture
        picture = picture[None] if picture.ndim == 2 else picture
    elif isinstance(picture, np.ndarray) and picture.dtype == bool:
        picture = picture.astype(np.float32)
    try:
        values = luma(as_float(as_tensor(picture)))[0].cpu()
    except InputError as error:
        raise InputError(f"the mask can't be used: {error}") from None
    return values > values.max() / 2  # so ones among integer zeros count as white


def read_mask(mask: MaskSource, size: tuple[int, int], roi: Region | None) -> Tensor:
    """Where it is white within the region, (H, W). It has the height and width of the whole frames, or the region's."""
    white, name = _white(mask), f"the mask {mask}" if isinstance(mask, str | os.PathLike) else "the mask"
    x, y, width, height = roi or (0, 0, size[1], size[0])
    if white.shape == size:
        white = white[y : y + height, x : x + width]
    elif white.shape != (height, width):
        region = f" and the region is {width} x {height}" if roi else ""
        found = f"{white.shape[1]} x {white.shape[0]}"
        raise InputError(f"{name} is {found}, but the frames are {size[1]} x {size[0]}{region}. Draw it at that size.")
    if white.all():
        raise InputError(f"{name} is white all over, which leaves nothing to restore. Make only the overlays white.")
    return white
