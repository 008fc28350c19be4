"""CLIP (Radford et al. 2021), which tells how well words describe a picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from turbulence.errors import InputError
from turbulence.priors.frozen import Frozen, resize
from turbulence.priors.sources import Folder, loading


@dataclass(frozen=True)
class PromptPair:
    positive: str
    negative: str

    def __post_init__(self) -> None:
        if not self.positive.strip() or self.positive.lower().split() == self.negative.lower().split():
            raise InputError(
                f"the positive prompt must have words and differ from the negative one, got {self.positive!r}"
            )


def _as_pointwise(patches: nn.Conv2d) -> nn.Module:
    """The same embedding of patches, as a 1 x 1 convolution. A strided one's gradient is a third of CLIP's time."""
    pointwise = nn.Conv2d(patches.weight[0].numel(), patches.out_channels, 1, bias=False, device="meta")
    pointwise.weight = nn.Parameter(patches.weight.flatten(1)[..., None, None])
    return nn.Sequential(nn.PixelUnshuffle(patches.stride[0]), pointwise)


class ClipPrior(Frozen):
    """The image encoder, and what the text encoder made of some pairs of prompts."""

    def __init__(self, encoder: Any, texts: Tensor, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(encoder, device, dtype)
        self._texts = F.normalize(texts, dim=-1).to(device)  # (pairs, 2, features)
        self._size = encoder.preprocess_cfg["size"]
        self._mean, self._std = (
            torch.tensor(encoder.preprocess_cfg[name], device=device)[:, None, None] for name in ("mean", "std")
        )

    def __call__(self, pictures: Tensor) -> Tensor:
        """The cosines (N, pairs, 2) of (N, 1 or 3, H, W) pictures with each positive and negative prompt."""
        seen = self._network(self._as_input((resize(pictures, self._size) - self._mean) / self._std))
        return torch.einsum("nf,pkf->npk", F.normalize(seen.float(), dim=-1), self._texts)


def load_clip(
    weights: Folder, device: torch.device, pairs: Sequence[PromptPair], dtype: torch.dtype = torch.float32
) -> ClipPrior:
    with loading("clip", weights) as folder:
        import open_clip

        name = f"local-dir:{folder}"
        prompts = [prompt for pair in pairs for prompt in (pair.positive, pair.negative)]
        tokens = open_clip.get_tokenizer(name)(prompts)
        for prompt, row in zip(prompts, tokens, strict=True):
            if row[-1]:  # no padding is left, so the tokenizer may have cut it short
                raise InputError(f"CLIP reads at most {len(row) - 3} tokens; shorten the prompt {prompt[:40]!r}...")
        model = open_clip.create_model(name, require_pretrained=True, weights_only=True).eval()
        if isinstance(model.visual, open_clip.transformer.VisionTransformer):
            model.visual.conv1 = _as_pointwise(model.visual.conv1)
        with torch.no_grad():
            return ClipPrior(model.visual, model.encode_text(tokens).unflatten(0, (-1, 2)), device, dtype)
