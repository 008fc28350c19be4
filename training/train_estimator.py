"""The stage that trains the blur's estimator. Each member is kept from a part of the examples."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from training.examples import coherence_of, load_examples, mtf_of
from training.runs import Example, Run
from turbulence.deblur.estimator import MEMBERS, Estimate, Estimator, Member
from turbulence.deblur.features import (
    EDGE_CURVES,
    PICTURE_MTF,
    RING_FREQUENCIES,
    picture_features,
    regridding,
    stack_over_noise,
    unpack,
)
from turbulence.deblur.picture_estimator import FREQUENCIES, MTF_FLOOR
from turbulence.signal.spectra import ring_frequencies

STEPS, BATCH = 2600, 96
EDGE_NOISE, EDGE_DROPOUT = 0.3, 0.5
NOISE = 0.08  # on all the features, since real footage differs from ours in small ways
REGRET = 0.2
SCENE_SHARPNESS = 0.65  # nepers rms at the finest detail, by which a simulator's photograph may be sharp or soft itself


@torch.no_grad()
def features_of(examples: list[Example]) -> tuple[Tensor, Tensor]:
    pictures = [picture_features(one["stack"] - one["tone"][0], one["lucky"].float()) for one in examples]
    return unpack(torch.stack([example["features"] for example in examples]), torch.stack(pictures))


@torch.no_grad()
def honest_estimates(estimator: Estimator, curves: Tensor, figures: Tensor) -> Estimate:
    """Of the examples that trained it, about as wrong as of others: half is from the member that never saw each."""
    unseen = F.one_hot(torch.arange(len(curves)) % MEMBERS, MEMBERS).T
    weights = (unseen + 1 / MEMBERS) / 2
    return Estimate(*(torch.einsum("mn,mn...->n...", weights, part) for part in estimator.each(curves, figures)))


def with_regret(error: Tensor, error_of_stack: Tensor, price: float = REGRET) -> Tensor:
    """Log errors, with a further price for ending worse than the stack. Weak evidence thus means less sharpening."""
    return (error + price * (error - error_of_stack).relu()).mean()


def filtered_errors(mtf: Tensor, spectra: Tensor) -> tuple[Tensor, Tensor]:
    """The log errors of the stack after a Wiener filter for that MTF, and before it."""
    truth, cross, image = (spectra + 1e-12).unbind(1)
    frequency = ring_frequencies(spectra.device)
    area = frequency.minimum(0.5 * (0.72 - frequency) / 0.22)
    gain = mtf / (mtf**2 + (image - cross**2 / truth).clamp(min=0) / truth + 1e-4)
    after, before = (((truth - 2 * one * cross + one**2 * image) * area).sum(-1) / area.sum() for one in (gain, 1))
    floor = 0.01 * before + 1e-3 * (truth * area).sum(-1) / area.sum()
    return (after + floor).log(), (before + floor).log()


def loss_of(estimate: Estimate, batch: Example) -> Tensor:
    spectra, mtf = batch["spectra"], estimate.log_mtf.exp()
    coherence = coherence_of(spectra)
    miss = ((mtf + MTF_FLOOR) / (mtf_of(spectra).clamp(max=1.5) + MTF_FLOOR)).log().abs()
    shape = (miss * (0.3 + coherence) / ring_frequencies(mtf.device).clamp(min=0.05).sqrt())[:, 1:33].mean()
    on_grid = regridding(RING_FREQUENCIES, FREQUENCIES, mtf.device)
    doubt = ((miss.detach()[:, 1:] @ on_grid + 0.01) / estimate.log_doubt.exp() + estimate.log_doubt).mean()
    noise = (estimate.log_noise - batch["over_noise"] - (1 - coherence)[:, 1:].log() @ on_grid).abs().mean()
    encoded = F.binary_cross_entropy_with_logits(estimate.encoded, batch["encoded"].float())
    d_over_r0, sampling = batch["optics"].nan_to_num(1).T
    optics = (estimate.d_over_r0 - d_over_r0).abs() / 3 + (estimate.log_sampling - sampling.log()).abs()
    optics = (optics * batch["optics"][:, 0].isfinite()).mean()
    return with_regret(*filtered_errors(mtf, spectra)) + 0.4 * shape + 0.05 * doubt + 0.2 * (noise + encoded + optics)


def distrust(curves: Tensor, figures: Tensor) -> tuple[Tensor, Tensor]:
    """Edges tell as much of the scene as of the blur. Left alone, a network learns the scenes by heart from them."""
    offsets = torch.randn_like(curves[..., :1])
    curves, kept = curves + NOISE * offsets, torch.rand_like(curves[:, :1, :1]) > EDGE_DROPOUT
    curves[:, EDGE_CURVES] = kept * curves[:, EDGE_CURVES] + EDGE_NOISE * offsets[:, EDGE_CURVES]
    return curves, figures + NOISE * torch.randn_like(figures)


def as_other_scenes(curves: Tensor, encoded: Tensor) -> Tensor:
    """With the picture's MTF as it would be for a sharpened or a soft scene, where no camera is to blame for that."""
    radius = 0.6 * torch.exp(1.2 * torch.rand_like(curves[:, 0, :1]))
    shape = 1 - torch.exp(-2 * (torch.pi * radius * curves.new_tensor(FREQUENCIES)) ** 2)
    amount = SCENE_SHARPNESS * torch.randn_like(radius) * ~encoded[:, None]
    mtf = ((curves[:, PICTURE_MTF].exp() - MTF_FLOOR).clamp(min=0) * (amount * shape).exp() + MTF_FLOOR).log()
    curves[:, PICTURE_MTF], curves[:, PICTURE_MTF + 1] = mtf, torch.gradient(mtf, dim=1)[0]
    return curves


def train(run: Run) -> Estimator:
    drawn, model = load_examples(run), Estimator().to(run.device)
    curves, figures = (part.to(run.device) for part in features_of(drawn))
    known = {
        name: torch.stack([one[name] for one in drawn]).to(run.device) for name in ("spectra", "encoded", "optics")
    }
    known["over_noise"] = stack_over_noise(curves, figures)
    model.curves.adapt(curves)
    model.figures.adapt(figures)

    def loss(member: Member, allowed: Tensor) -> Tensor:
        picked = allowed[torch.randint(len(allowed), (BATCH,))]
        batch = {name: values[picked] for name, values in known.items()}
        standard = model.curves(as_other_scenes(curves[picked], batch["encoded"])), model.figures(figures[picked])
        return loss_of(member(*distrust(*standard), batch["over_noise"]), batch)

    # Where no air diffracts, the lens's blur is left alone, as it is in calm footage and in `water`.
    lens_alone = (known["encoded"] & known["optics"][:, 0].isnan()).cpu()
    for index, member in enumerate(model.members):
        allowed = ((torch.arange(len(drawn)) % MEMBERS != index) & ~lens_alone).nonzero()[:, 0]
        run.optimise(f"estimator {index}", member, partial(loss, member, allowed), STEPS, (1e-2, 1e-2), decay=0.25)
    return model
