"""TMFS's three losses. Frames are (T, C, H, W)."""

import numpy as np
import torch
from torch import Tensor

from turbulence.signal.filters import luma, slopes


def reconstruction_loss(predicted: Tensor, frames: Tensor, worst_weight: float) -> Tensor:
    """L1, with extra weight on the worst frame so that no one frame takes all the lucky regions.

    >>> reconstruction_loss(torch.tensor([1.0, 3.0]).view(2, 1, 1, 1), torch.zeros(2, 1, 1, 1), worst_weight=2)
    tensor(3.5000)
    """
    errors = (predicted - frames).abs().mean((1, 2, 3))
    return (errors.sum() + (worst_weight - 1) * errors.max()) / len(frames)


def steepness(frames: Tensor) -> Tensor:
    return (slopes(luma(frames)).square().sum(1) + 1e-12).sqrt()


def canny_edges(frames: Tensor, thresholds: tuple[int, int]) -> Tensor:
    """(T, H, W), true on each frame's edges."""
    import cv2

    levels = (luma(frames)[:, 0].clamp(0, 1) * 255).round().byte().cpu().numpy()
    edges = np.stack([cv2.Canny(frame, *thresholds, L2gradient=True) for frame in levels])
    return torch.from_numpy(edges > 0).to(frames.device)


def gradient_loss(predicted: Tensor, observed_steepness: Tensor, edges: Tensor) -> Tensor:
    """How much less steep than the frames the prediction is, on their edges."""
    return ((observed_steepness - steepness(predicted)).relu() * edges).sum() / edges.sum().clamp(min=1)


def lucky_loss(strehl: Tensor, threshold: float) -> Tensor:
    """1 - K wherever K, the best Strehl ratio (T, h, w) that any frame has there, is under the threshold."""
    best = strehl.amax(0)
    return ((1 - best) * (best < threshold)).mean()
