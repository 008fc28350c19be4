"""Real-ESRGAN (Wang et al. 2021), which draws detail into a soft picture."""

import torch
import torch.nn.functional as F
from torch import Tensor

from turbulence.priors.frozen import Frozen
from turbulence.priors.sources import Folder, loading, read_tensors
from turbulence.signal.filters import luma

_ARCHITECTURES = ("ESRGAN", "Compact")  # spandrel's names for the two that Real-ESRGAN comes in


class Enhancer(Frozen):
    def __call__(self, pictures: Tensor) -> Tensor:
        """(N, 1 or 3, H, W) pictures, enlarged by the network and averaged back to their size."""
        enlarged = self._network(self._as_input(pictures)).float()
        enhanced = F.avg_pool2d(enlarged, enlarged.shape[-1] // pictures.shape[-1])
        return enhanced if pictures.shape[1] == 3 else luma(enhanced)


def load_enhancer(weights: Folder, device: torch.device, dtype: torch.dtype = torch.float32) -> Enhancer:
    with loading("enhancer", weights) as folder:
        import spandrel

        files = [file for file in folder.glob("[!.]*") if file.suffix in {".pth", ".safetensors"}]
        if len(files) != 1:
            raise ValueError(f"{folder} must hold one .pth or .safetensors file, not {len(files)}")
        # spandrel's own reader would run TorchScript, and its own call passes no gradient.
        model = spandrel.ModelLoader().load_from_state_dict(spandrel.canonicalize_state_dict(read_tensors(files[0])))
        if model.architecture.id not in _ARCHITECTURES or (model.input_channels, model.output_channels) != (3, 3):
            raise ValueError(f"{files[0].name} holds a {model.input_channels}-channel {model.architecture.name}")
        return Enhancer(model.model, device, dtype)
