"""MiDaS (Ranftl et al. 2021), which tells near from far in one picture."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from turbulence.priors.frozen import Frozen, resize
from turbulence.priors.sources import Folder, loading

_UNUSED = "neck.fusion_stage.layers.0.residual_layer1."  # built but never run, so a checkpoint may lack it


class Depth(Frozen):
    def __init__(self, model: Any, device: torch.device) -> None:
        super().__init__(model, device, torch.float32)
        self._size = (model.config.image_size,) * 2

    def __call__(self, pictures: Tensor) -> Tensor:
        """The disparity (N, 1, H, W) of (N, 1 or 3, H, W) pictures: 0 at each one's furthest, 1 at its nearest."""
        disparity = self._network(self._as_input(2 * resize(pictures, self._size) - 1)).predicted_depth
        disparity = resize(disparity[:, None], pictures.shape[-2:])
        disparity = disparity - disparity.amin((2, 3), keepdim=True)
        return disparity / disparity.amax((2, 3), keepdim=True).clamp(min=torch.finfo(disparity.dtype).tiny)


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    from transformers.utils import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def load_depth(weights: Folder, device: torch.device) -> Depth:
    with loading("depth", weights) as folder, _quiet_transformers():
        from transformers import DPTForDepthEstimation

        model, report = DPTForDepthEstimation.from_pretrained(
            folder, local_files_only=True, weights_only=True, output_loading_info=True
        )
        # transformers fills what a file lacks with random numbers.
        if missing := sorted(key for key in report["missing_keys"] if not key.startswith(_UNUSED)):
            raise ValueError(f"the file lacks {len(missing)} tensors, such as {missing[0]}")
        return Depth(model, device)
