"""What a stack and its frames reveal of the blur: curves over frequency, and a few figures. None depends on contrast.

Three things tell: how the frames' blur varies, how far they move, and how the stack looks.
"""

import functools
import math

import torch
from torch import Tensor

from turbulence.deblur.picture_estimator import FREQUENCIES, trained_picture_estimator
from turbulence.deblur.speckle import SPECKLE_FREQUENCIES, speckle
from turbulence.fusion.stacking import Stack
from turbulence.signal.colour import to_opponent
from turbulence.signal.filters import luma, slopes, smooth, squared_slope
from turbulence.signal.spectra import Canvas, power_curve, ring_frequencies, ring_means, windowed_spectrum

_PICTURE_CURVES, _PICTURE_FIGURES, _FRAME_FIGURES = 7, 1, 25
CURVES, FIGURES = 34 + _PICTURE_CURVES, _FRAME_FIGURES + _PICTURE_FIGURES
EDGE_CURVES, PICTURE_MTF = slice(16), 34  # the picture's MTF is followed by its slope
_RATIO_CURVE, _COLOUR_CURVE = 18, 20  # of `_powers`
_BANDS = tuple(0.016 * 1.41**step for step in range(11))
RING_FREQUENCIES = tuple(ring_frequencies()[1:].tolist())  # but for 0
_FINEST = slice(28, 34)  # rings that hold little but noise
_EDGE_BANDS = (3, 5, 7)  # those in which edges are sought
_LAGS = (1, 2, 4, 8, 16)  # nodes
_TINY = 1e-12


def _log(values: Tensor) -> Tensor:
    return torch.log(values + _TINY)


@functools.cache
@torch.inference_mode(False)
def regridding(known: tuple[float, ...], wanted: tuple[float, ...], device: torch.device) -> Tensor:
    """The matrix that takes a curve from the `known` frequencies to the `wanted` ones."""
    old, new = torch.tensor(known).log(), torch.tensor(wanted).log()
    width = (0.65 * torch.gradient(old)[0]).clamp(min=0.1)
    return (-(((old[:, None] - new.clamp(old[0], old[-1])) / width[:, None]) ** 2)).softmax(0).to(device)


def _on_grid(curves: Tensor, frequencies: tuple[float, ...], telling: list[int]) -> Tensor:
    """Curves at `FREQUENCIES`, followed by the slopes of the `telling` ones."""
    curves = curves @ regridding(frequencies, FREQUENCIES, curves.device)
    return torch.cat([curves, torch.gradient(torch.stack([curves[index] for index in telling]), dim=1)[0]])


def _bands(picture: Tensor) -> Tensor:
    """Each band's even part and its odd parts along x and y (the monogenic signal): (bands, 3, H, W)."""
    canvas = Canvas(picture.shape, picture.device)
    frequency = canvas.frequency.clamp(min=1e-6)
    rings = torch.exp(-(torch.log(frequency / frequency.new_tensor(_BANDS)[:, None, None]) ** 2) / (2 * 0.3**2))
    fy, fx = torch.fft.fftfreq(canvas.shape[0]).to(picture), torch.fft.rfftfreq(canvas.shape[1]).to(picture)
    parts = torch.stack([frequency + 0j, 1j * fx.expand_as(frequency), 1j * fy[:, None].expand_as(frequency)])
    return canvas.crop(canvas.filter(canvas.extend(picture), rings[:, None] * (parts / frequency)))


def _edges(bands: Tensor) -> Tensor:
    """How strong and how sparse each band is, and how it lines up with the strongest edges and lines of others.

    A sharp step has the same amplitude in every band, so at a blurred one the amplitudes trace the transfer function.
    """
    energy = bands.square().sum(1).flatten(1)
    mean = energy.mean(1) + _TINY
    relative = energy / mean[:, None]
    parts = [_log(mean), _log(relative.sqrt().mean(1)), _log((relative**2).mean(1)), _log((relative**4).mean(1))]
    for band in _EDGE_BANDS:
        weight = relative[band] / (relative[band] ** 2).sum().clamp(min=_TINY)
        agreement = torch.einsum("bkp,kp->bk", bands.flatten(2), bands[band].flatten(1) * weight)
        agreement = agreement / (mean * mean[band]).sqrt()[:, None]
        parts += [agreement[:, 0], agreement[:, 1:].sum(1), _log(relative @ weight)]
    return torch.stack(parts)


def _powers(stack: Tensor, deviations: Tensor, frames: int) -> Tensor:
    """From the log power curves of the stack and of the frames' deviations from it."""
    ratio = deviations - stack
    signal = (1 - ratio.exp() / max(frames - 1, 1)).clamp(min=0.03).log()
    return torch.stack([stack, deviations, ratio, signal, deviations - deviations[_FINEST].mean()])


def _scatter(stack: Stack, slope: Tensor) -> Tensor:
    """The stack's noise on its edges and away from them."""
    weights = torch.stack([1 / (slope + 0.02 * slope.mean()), slope, slope**2])
    return _log((weights * stack.noise[0]).sum((1, 2)) / weights.sum((1, 2)))


def _motion(stack: Stack, slope: Tensor) -> Tensor:
    """The flow's mean square, and that of its differences over several distances, where there is detail to follow."""
    weight, flow = stack.nodes.collect(slope).sqrt(), stack.flow
    squares = [(flow.square().mean((0, 1)) * weight).sum() / weight.sum()]
    for lag in _LAGS:
        for field, detail in (flow, weight), (flow.mT, weight.mT):
            step = min(lag, len(detail) - 1)
            both = detail[step:] * detail[:-step]
            change = (field[..., step:, :] - field[..., :-step, :]).square().mean((0, 1))
            squares.append((change * both).sum() / both.sum())
    total, differences = squares[0], torch.stack(squares[1:]).view(-1, 2).mean(1)
    return torch.log(torch.cat([total[None], differences]) + 1e-4)


def _lasting(values: Tensor) -> Tensor:
    """How alike one frame's values are to the next one's, and to those three frames on."""
    return torch.stack([(values * values.roll(lag, 0)).sum() for lag in (1, 3)]) / (values.square().sum() + _TINY)


def frame_features(stack: Stack, deviations: Tensor, still_share: float | None = None) -> Tensor:
    """From a stack and its frames' deviations, as `stack_frames` gives them.

    For a video's background, `still_share` is how much of the frames showed it.
    """
    picture, deviations = to_opponent(stack.image)[0], deviations[:, :1]
    slope = squared_slope(picture[None], 1) + _TINY
    slope = slope / slope.mean()
    contrast = slopes(smooth(picture[None], 3)).square().mean().sqrt() + 1e-6
    picture, deviations = picture / contrast, deviations / contrast
    frames = len(deviations)
    own, strays = (torch.log(power_curve(each)[0, 1:] + 1e-6) for each in (picture[None, None], deviations))
    scatter, motion = _scatter(stack, slope) - 2 * contrast.log(), _motion(stack, slope)
    sizes = [math.log(frames), 1 / frames]
    parts = [
        _on_grid(_edges(_bands(picture)), _BANDS, telling=[6, 9, 12]),
        _on_grid(_powers(own, strays, frames), RING_FREQUENCIES, telling=[0, 1, 2]),
        _on_grid(speckle(picture, deviations[:, 0]), SPECKLE_FREQUENCIES, telling=[1, 4]),
        *(scatter, scatter[1:] - scatter[0]),
        *(motion, motion[1:].diff(), motion[:1] - motion[-1], motion[:1] - motion[1]),
        *(_lasting(deviations * slope.sqrt()), _lasting(stack.flow)),
        picture.new_tensor([*sizes, still_share is not None, 1 if still_share is None else still_share]),
    ]
    return torch.cat([part.flatten() for part in parts])


def picture_features(image: Tensor, lucky: Tensor) -> Tensor:
    """From a (C, H, W) stack whose frames' darkest value is 0, and its `lucky_detail`."""
    picture = luma(image) / (image.max() + _TINY)
    mtf, error, encoded = trained_picture_estimator(image.device)(picture[None])
    own, luck = windowed_spectrum(torch.cat([to_opponent(image)[:1], lucky]))
    products = torch.stack([own * own.conj(), own * luck.conj(), luck * luck.conj()]).real
    power, shared, strays = ring_means(products, image.shape[-2:])[:, 1:]
    power = power + 1e-7 * power.max() + _TINY
    luckier = torch.stack([(10 * shared / power).asinh(), torch.log(strays / power + 1e-6)])
    curves = mtf, torch.gradient(mtf, dim=1)[0], error, _on_grid(luckier, RING_FREQUENCIES, telling=[0, 1])
    return torch.cat([*(curve.flatten() for curve in curves), encoded])


def unpack(frames: Tensor, pictures: Tensor) -> tuple[Tensor, Tensor]:
    """N `frame_features` and `picture_features` -> the curves (N, CURVES, frequencies) and the figures (N, FIGURES)."""
    curves = torch.cat([frames[:, :-_FRAME_FIGURES], pictures[:, :-_PICTURE_FIGURES]], 1).unflatten(1, (CURVES, -1))
    return curves, torch.cat([frames[:, -_FRAME_FIGURES:], pictures[:, -_PICTURE_FIGURES:]], 1)


def stack_over_noise(curves: Tensor, figures: Tensor) -> Tensor:
    """The log of the stack's power over that of the white noise which the frames' finest detail would leave in it."""
    return curves[:, _COLOUR_CURVE] - curves[:, _RATIO_CURVE] + figures[:, _FRAME_FIGURES - 4, None]
