"""Scores of one picture."""

import numpy as np
import torch
from torch import Tensor

from turbulence.errors import InputError
from turbulence.evaluation.alignment import central_slopes, find_alignment, gaussian, lay
from turbulence.evaluation.footage import as_frame, grey
from turbulence.pixels import Kind, Pictures, as_float, as_tensor
from turbulence.signal.ssim import SSIM_WINDOW, ssim_map
from turbulence.torch_state import plain_torch

_BAND = 2**16  # pixels of SSIM at a time, which stay in the cache


def _pair(picture: Pictures, truth: Pictures) -> tuple[Tensor, Tensor]:
    a, b = as_float(as_tensor(picture)), as_float(as_tensor(truth))
    if a.shape != b.shape:
        raise InputError(f"the picture is {tuple(picture.shape)}, but the truth is {tuple(truth.shape)}")
    return a, b.to(a.device)


def psnr(picture: Pictures, truth: Pictures) -> float:
    """Peak signal to noise ratio in dB, with white as the peak.

    >>> round(psnr(torch.full((1, 4, 4), 0.1), torch.zeros(1, 4, 4)))
    20
    """
    a, b = _pair(picture, truth)
    return -10 * (a - b).square().mean().log10().item()


@plain_torch()
def ssim(picture: Pictures, truth: Pictures) -> float:
    """Structural similarity (Wang et al. 2004) under a Gaussian window of 1.5 pixels, where the window fits."""
    a, b = _pair(picture, truth)
    _, height, width = a.shape
    if min(height, width) < SSIM_WINDOW:
        raise InputError(f"SSIM needs at least {SSIM_WINDOW} pixels each way, got {width} x {height}")
    rows = max(_BAND // width, 32)
    bands = (slice(top, top + rows + SSIM_WINDOW - 1) for top in range(0, height - SSIM_WINDOW + 1, rows))
    return torch.cat([ssim_map(a[:, band], b[:, band]).mean((0, 2)) for band in bands]).mean().item()


def align(picture: Pictures, truth: Pictures) -> Pictures:
    """The picture after the one smooth warp that best lays it on the truth.

    The mean of a few frames' tilts is itself a warp, which no method can see and no viewer minds.
    """
    a, b = map(as_frame, _pair(picture, truth))
    laid = lay(a, find_alignment([(grey(a), grey(b))]))
    return Kind.of(picture).export(torch.from_numpy(laid).permute(2, 0, 1))


def sharpness(picture: Pictures) -> float:
    """The brightness's rms slope per pixel, at a scale of one pixel, over its standard deviation.

    It needs no truth. Blur lowers it, and a change of contrast leaves it alone; noise and ringing raise it.
    """
    brightness = grey(as_frame(picture))
    slope = np.sqrt(sum(np.square(part).mean() for part in central_slopes(gaussian(brightness, 1))))
    return float(slope / max(brightness.std(), 1e-5))
