"""The stage that trains the deconvolver, on stacks and steadied frames with their estimated blurs.

It starts from `deconvolution_start.npz`, the weights of earlier runs: on white noise, and then on such examples.
"""

from pathlib import Path

import torch
from torch import Tensor

from training.examples import load_examples
from training.runs import Example, Run, pick
from training.train_estimator import features_of, honest_estimates, with_regret
from turbulence.deblur.deconvolution import Deconvolver, Detail
from turbulence.deblur.estimator import trained_estimator
from turbulence.networks import load_weights
from turbulence.optics.resampling import displace
from turbulence.preprocess.tone import Tone
from turbulence.signal.filters import luma, slopes, smooth

START = Path(__file__).with_name("deconvolution_start.npz")
STEPS, BATCH, SIDES = 13_000, 4, (56, 64, 72)
QUICK_SHARE, LUCKLESS_SHARE = 0.1, 0.1
REGRET = 1.5
_ALIGNED = 4.0  # pixels over which the truth is laid on a result
_IN_PLACE = 0.7  # the say of the truth where it lies, in linear footage, which is more often measured than looked at
_ABSOLUTE = 0.4  # the say of absolute errors beside squared ones. More gives crisper edges, and a lower PSNR


@torch.no_grad()
def with_estimates(examples: list[Example]) -> list[Example]:
    estimates = honest_estimates(trained_estimator(torch.device("cpu")), *features_of(examples))
    told = []
    for example, mtf, cues in zip(examples, estimates.log_mtf.exp(), estimates.cues, strict=True):
        tone = Tone(*example["tone"].tolist())
        detail, error = Detail.of(tone.stretch(example["image"])), (example["image"] - example["truth"]).square().mean()
        known = {name: torch.tensor(float(getattr(tone, name))) for name in ("low", "span", "black")}
        known |= {"contrast": detail.contrast, "level": detail.level, "error": error}
        told.append(example | known | {"mtf": mtf[None], "cues": cues})
    return told


def _patch(example: Example, side: int) -> Tensor:
    """The picture, its log noise, its truth and its lucky detail, along the channels."""
    image = example["image"]
    luckless = example["film"] or torch.rand(()) < LUCKLESS_SHARE
    y, x = (int(torch.randint(length - side + 1, ())) for length in image.shape[-2:])
    parts = image, example["log_noise"], example["truth"], torch.zeros_like(image[:1]) if luckless else example["lucky"]
    cut = torch.cat([part[:, y : y + side, x : x + side] for part in parts]).rot90(int(torch.randint(4, ())), (1, 2))
    return cut.mT if torch.rand(()) < 0.5 else cut


def restore(model: Deconvolver, pictures: Tensor, known: Example, quick: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    """The sharp pictures, the blurred ones and the truths, from `_patch`es."""
    blurred, log_noise, truth, lucky = pictures.split(pictures.shape[1] // 3, 1)
    low, span = (known[name].view(-1, 1, 1, 1) for name in ("low", "span"))
    inputs = (blurred - low) / span, log_noise.exp() / span**2, lucky / span, known["mtf"], known["cues"]
    sharp = model(*inputs, Detail(known["contrast"], known["level"]), known["black"], quick)
    return sharp * span + low, blurred, truth


@torch.no_grad()
def _laid_on(truth: Tensor, sharp: Tensor) -> Tensor:
    """Moved by the last fraction of a pixel, which no frame shows. Blamed for it, a network learns to blur."""
    moving, fixed = smooth(luma(truth), 0.8), smooth(luma(sharp), 0.8)
    slope = slopes(moving + fixed) / 2
    sums = smooth(torch.cat([slope**2, slope.prod(1, keepdim=True), slope * (fixed - moving)], 1), _ALIGNED)
    along, across, pull = sums.split([2, 1, 2], 1)
    along = along + 0.05 * along.mean((1, 2, 3), keepdim=True) + 1e-5
    flow = (along.flip(1) * pull - across * pull.flip(1)) / (along.prod(1, keepdim=True) - across**2)
    return displace(truth, smooth(flow.clamp(-1, 1), 1.5))


def _errors(misses: Tensor) -> Tensor:
    misses = misses[..., 1:-1, 1:-1].flatten(2)
    return misses.square().mean(2).lerp(2 * misses.abs().mean(2).square(), _ABSOLUTE)


def train(run: Run) -> Deconvolver:
    run.used["start"] = f"training/{START.name}"
    examples, model = with_estimates(load_examples(run)), load_weights(Deconvolver, START, run.device).requires_grad_()
    pools = [
        (side, [one for one in examples if len(one["image"]) == channels and one["image"].shape[-1] >= side])
        for channels in (1, 3)
        for side in SIDES
    ]
    chances = torch.tensor([len(pool) for _, pool in pools], dtype=torch.float32)

    def loss() -> Tensor:
        side, pool = pools[int(chances.multinomial(1))]
        batch = pick(pool, BATCH)
        names = "low", "span", "black", "contrast", "level", "error", "mtf", "cues"
        known = {name: torch.stack([one[name] for one in batch]).to(run.device) for name in names}
        pictures = torch.stack([_patch(one, side) for one in batch]).to(run.device)
        with run.autocast():
            sharp, blurred, truth = restore(model, pictures, known, quick=bool(torch.rand(()) < QUICK_SHARE))
        sharp = sharp.clamp(0, 1).lerp(sharp, 0.2)  # the product clips it
        pair = torch.stack([sharp, blurred])
        in_place = _IN_PLACE * (1 - known["cues"][:, 0])
        errors = _errors(pair - _laid_on(truth, sharp)).lerp(_errors(pair - truth), in_place)
        return with_regret(*(errors + 0.03 * known["error"] + 2e-5).log(), REGRET)

    run.optimise("deconvolution", model, loss, STEPS, (5e-4, 1.5e-3))
    return model
