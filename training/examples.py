"""Simulated footage as the product would hand it to the blur's estimate and to the deconvolver, with its truth."""

import math
from dataclasses import replace
from functools import partial

import torch
from numpy.random import Generator
from torch import Tensor

from training.footage import PLAIN, draw_film, draw_still
from training.runs import Example, Run
from training.scenes import log_uniform
from training.sequences import SimulatedFootage
from training.subjects import draw_subject
from turbkern import warp
from turbulence.deblur.features import frame_features
from turbulence.deblur.stack_statistics import filled_deviations, turbulent_tilt
from turbulence.fusion.lucky import lucky_detail
from turbulence.fusion.stacking import Stack, stack_frames
from turbulence.fusion.steadying import SteadySettings, analyse_motion, steady
from turbulence.motion.registration import RegistrationSettings, flow_step
from turbulence.optics.resampling import displace
from turbulence.preprocess.working_scale import BANDS, LARGEST, PATCH, band_means, scale_features, spread_frames
from turbulence.signal.cells import widen
from turbulence.signal.colour import to_opponent
from turbulence.signal.filters import Nodes, luma, slopes, smooth
from turbulence.signal.gamma import to_light
from turbulence.signal.inpainting import inpaint
from turbulence.signal.resizing import resize
from turbulence.signal.spectra import ring_means, windowed_spectrum

# The sets, by the kind of their footage. Those of no one kind have a camera more often than not.
STILLS = {None: 5200, PLAIN: 3500, "camcorder": 900, "telescope": 500, "water": 700}
FILMS = {None: 500, PLAIN: 450}
_FINEST = 0.36  # cycles per pixel, where the working scale puts the finest detail
_FAINTEST = 0.015  # an MTF below this passes no detail


def spectra_of(truths: Tensor, images: Tensor) -> Tensor:
    """Of (N, H, W) brightnesses, the radial spectra that give the error of any linear filter."""
    a, b = windowed_spectrum(truths), windowed_spectrum(images)
    return ring_means(torch.stack([a * a.conj(), a * b.conj(), b * b.conj()]).real.mean(1), truths.shape[-2:])


def mtf_of(spectra: Tensor) -> Tensor:
    return (spectra[..., 1, :] / (spectra[..., 0, :] + 1e-12)).clamp(min=0)


def coherence_of(spectra: Tensor) -> Tensor:
    """The share of the stack's power that is the blurred truth's."""
    return (mtf_of(spectra) * spectra[..., 1, :] / (spectra[..., 2, :] + 1e-12)).clamp(0, 0.999)


def lay_on(truth: Tensor, flow: Tensor, pictures: Tensor, weight: Tensor | float = 1.0) -> Tensor:
    """(N, C, H, W) truths, moved by `flow` and then by the smooth warp that best lays them on blurred pictures."""
    nodes, moving, fixed = Nodes(flow.shape[-2:], 8), smooth(luma(truth), 2), smooth(luma(pictures), 1)
    more = flow.new_zeros(len(flow), 2, *nodes.shape)
    for _ in range(3):
        moved = warp(moving, flow + nodes.spread(more), mode="catmull_rom")
        slope = slopes(moved + fixed) / 2
        pull = nodes.collect(slope * weight * (fixed - moved))
        more = more + flow_step(more, slope, pull, weight, nodes, 30 * slope.square().mean() + 1e-10)
    return displace(truth, flow + nodes.spread(more))


def best_reduction(footage: SimulatedFootage) -> float:
    """From where the blur, the noise or the scene's own grid ends the detail."""
    noiseless, size = luma(footage.noiseless), footage.frames.shape[-2:]
    pictures = noiseless, luma(footage.frames[:2]) - noiseless, luma(footage.truth[:2])
    seen, noise, scene = (band_means(windowed_spectrum(one[:, 0]).abs().square().mean(0), size) for one in pictures)
    margin = (seen / (noise / len(footage.frames)).maximum(_FAINTEST**2 * scene).clamp(min=1e-20)).log()
    bands = (margin.cummin(0).values / 0.3).sigmoid().sum().item()
    finest = min(BANDS[0] * (BANDS[1] / BANDS[0]) ** (bands - 0.5), 0.55 * footage.tilt.shape[-1] / size[1])
    return min(_FINEST / finest, LARGEST)


def at_working_scale(random: Generator, footage: SimulatedFootage) -> tuple[SimulatedFootage, Example]:
    """The footage, reduced about as far as it should be, and what the choice of that scale learns from."""
    if footage.overlay is not None:
        footage = replace(footage, frames=inpaint(footage.frames, widen(footage.overlay, 3)))
    frames, best = footage.frames, best_reduction(footage)
    low, high = frames.aminmax()
    glimpse = (frames[spread_frames(len(frames)), :, :PATCH, :PATCH] - low) / (high - low + 1e-9)
    reduction = best * math.exp(random.normal(0, 0.17)) * (random.uniform(0.4, 1) if random.random() < 0.1 else 1)
    reduction = min(reduction, frames.shape[-1] / 48)
    size = [round(side / reduction) if reduction > 1.2 else side for side in frames.shape[-2:]]
    tilt = resize(footage.tilt, size) * (size[1] / footage.tilt.shape[-1])
    d_over_r0, sampling = footage.optics or (math.nan, math.nan)
    return replace(footage, frames=resize(frames, size), truth=resize(footage.truth, size), tilt=tilt), {
        "scale_features": scale_features(glimpse, len(frames)),
        "reduction": torch.tensor(frames.shape[-1] / size[1]),
        "optics": torch.tensor([d_over_r0, sampling * size[1] / frames.shape[-1]], dtype=torch.float32),
        "encoded": torch.tensor(footage.encoded),
        "tone": torch.stack([low, high]),
    }


def _blur_of(stack: Stack, deviations: Tensor, truth: Tensor, encoded: bool, weight: Tensor | None = None) -> Example:
    """The true blur, where a (1, H, W) `weight` says that `stack` and `truth` show the same things."""
    pair = torch.stack([truth, stack.image])
    pair = luma(to_light(pair) if encoded else pair)[:, 0]
    if weight is not None:
        pair = (pair - smooth(pair, 12)) * smooth(smooth(weight, 2) ** 4, 3)
    lucky = lucky_detail(to_opponent(stack.image)[:1], deviations[:, :1])
    return {"spectra": spectra_of(pair[:1], pair[1:]), "stack": stack.image, "lucky": lucky.half()}


def _pictures(image: Tensor, noise: Tensor, truth: Tensor) -> Example:
    return {"image": image, "log_noise": (noise + 1e-12).log().half(), "truth": truth.clamp(0, 1).half()}


def measure_still(random: Generator, footage: SimulatedFootage) -> Example:
    """The stack, its blur, and the truth in its geometry."""
    footage, example = at_working_scale(random, footage)
    stack, deviations = stack_frames(footage.frames, RegistrationSettings())
    flow = stack.nodes.spread(stack.flow)
    unseen_tilt = smooth((flow + displace(footage.tilt, flow)).mean(0, keepdim=True), 3)
    truth = displace(footage.truth, unseen_tilt)[0]
    features = frame_features(replace(stack, flow=turbulent_tilt(stack.flow)), filled_deviations(deviations, stack))
    example |= _blur_of(stack, deviations, truth, footage.encoded) | _pictures(stack.image, stack.noise, truth)
    return example | {"features": features, "film": torch.tensor(False)}


def measure_film(random: Generator, footage: SimulatedFootage) -> Example:
    """The background and its blur, and one steadied frame with its truth."""
    footage, example = at_working_scale(random, footage)
    frames, middle = footage.frames.contiguous(), slice(len(footage.frames) // 2, len(footage.frames) // 2 + 1)
    motion = analyse_motion(frames, RegistrationSettings())
    background, mosaic = motion.background, motion.background.mosaic
    stack, deviations, share = background.as_stack()
    flow = background.nodes.spread((mosaic.camera_flow(background.nodes) + background.tilt)[middle])
    flow = smooth(flow + warp(footage.tilt[middle], flow), 2)
    view, weight = mosaic.cut(background.picture, mosaic.size)[middle], background.weights[middle]
    truth = lay_on(footage.truth[middle], flow, view, weight)[0]
    spectra = _blur_of(replace(stack, image=view[0]), torch.zeros_like(view), truth, footage.encoded, weight[0])
    example |= _blur_of(stack, deviations, stack.image, footage.encoded) | {"spectra": spectra["spectra"]}

    chosen = [int(random.integers(len(frames)))]
    steadied = steady(frames, motion, SteadySettings(), chosen=chosen)
    tilt = steadied.nodes.spread(steadied.tilt)
    truth = lay_on(footage.truth[chosen], smooth(tilt + warp(footage.tilt[chosen], tilt), 5), steadied.frames)
    example |= _pictures(steadied.frames[0], steadied.noise[0], truth[0])
    return example | {"features": frame_features(stack, deviations, share), "film": torch.tensor(True)}


def _draw_still(kind: str | None, random: Generator) -> Example:
    size = int(random.choice([48, 96, 128, 160, 208], p=[0.02, 0.33, 0.47, 0.15, 0.03]))
    count = int(log_uniform(random, 10, 25) if random.random() < 0.9 else log_uniform(random, 2, 40))
    size = min(size, 112) if kind == "telescope" else size  # which enlarges it most
    return measure_still(random, draw_still(random, size, count, draw_subject, kind))


def _draw_film(kind: str | None, random: Generator) -> Example:
    count = int(random.integers(14, 29) if random.random() < 0.85 else log_uniform(random, 2, 14))
    return measure_film(random, draw_film(random, int(random.choice([96, 128])), count, draw_subject, kind))


def load_examples(run: Run) -> list[Example]:
    drawn = []
    for name, draw, counts in ("stills", _draw_still, STILLS), ("films", _draw_film, FILMS):
        for kind, count in counts.items():
            drawn += run.examples(f"{kind} {name}" if kind else name, partial(draw, kind), count)
    return [example for example in drawn if example["tone"].diff() > 0]  # blank footage teaches nothing
