"""What a stack and its frames reveal of the blur, as a short vector that doesn't depend on contrast.

Three things tell: how the frames' blur varies, how far they move, and how edges look in the stack.
"""

import math

import torch
from torch import Tensor

from turbulence.fitting.colour import to_opponent
from turbulence.fitting.filters import Nodes, slopes, smooth, squared_slope
from turbulence.fitting.spectra import Canvas, power_curve
from turbulence.fitting.stacking import Stack

EVIDENCE_LENGTH = 333
EDGE_EVIDENCE = slice(90, 233)
TAIL_EVIDENCE = slice(257, 289)  # the flicker's skew and extremes, which a few places can sway
_BANDS = 0.016 * 1.41 ** torch.arange(11)  # cycles per pixel
_EDGE_BANDS = (3, 5, 7)  # those in which edges are sought
_FLICKER_BANDS = slice(3, None)
_LAGS = (1, 2, 4, 8, 16)  # nodes
_TINY = 1e-12


def _log(values: Tensor) -> Tensor:
    return torch.log(values + _TINY).flatten()


def _bands(picture: Tensor) -> Tensor:
    """Each band's even part and its odd parts along x and y (the monogenic signal): (bands, 3, H, W)."""
    canvas = Canvas(picture.shape, picture.device)
    frequency = canvas.frequency.clamp(min=1e-6)
    rings = torch.exp(-(torch.log(frequency / _BANDS.to(frequency)[:, None, None]) ** 2) / (2 * 0.3**2))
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
    return torch.cat(parts)


def _flicker(bands: Tensor, deviations: Tensor) -> Tensor:
    """How each band's local contrast changes from frame to frame. Blur does that; misregistration shifts its phase.

    Speckle changes each band in its own way, while a smear fades them all together and spares a lucky few frames.
    """
    nodes = Nodes(deviations.shape[-2:], 10)
    bands = bands[_FLICKER_BANDS]
    energy = nodes.collect(bands[:, 0] ** 2) + _TINY
    weight = (energy / energy.sum((1, 2), keepdim=True))[:, None]
    changes = torch.stack([nodes.collect(band[:, None] * deviations) for band in bands]) / energy[:, None, None]
    gain = changes[:, 0]  # (bands, T, h, w)

    def mean(values: Tensor, weights: Tensor = weight) -> Tensor:
        return (values * weights).sum((2, 3)).mean(1)

    def correlation(a: Tensor, b: Tensor, weights: Tensor) -> Tensor:
        return mean(a * b, weights) / (mean(a**2, weights) * mean(b**2, weights) + _TINY**2).sqrt()

    variance = mean(gain**2) + _TINY
    standard = gain / variance.sqrt()[:, None, None, None]
    parts = [
        _log(variance),
        _log(mean(changes[:, 1:].square().sum(1))),
        _log((standard * weight).sum((2, 3)).square().mean(1)),  # of whole frames
        mean(standard**3).asinh(),
        mean(standard.abs()),
        mean(standard.amax(1, keepdim=True)),
        mean(standard.amin(1, keepdim=True)),
        correlation(gain[:, :, 2:], gain[:, :, :-2], (weight[:, :, 2:] * weight[:, :, :-2]).sqrt()),
    ]
    return torch.cat(parts + [correlation(gain[gap:], gain[:-gap], weight[gap:]) for gap in (1, 2, 3)])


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


def gather_evidence(stack: Stack, deviations: Tensor, still_share: float | None = None) -> Tensor:
    """From a stack and its frames' deviations, as `stack_frames` gives them.

    For a video's background, `still_share` is how much of the frames showed it.
    """
    picture, deviations = to_opponent(stack.image)[0], deviations[:, :1]
    slope = squared_slope(picture[None], 1) + _TINY
    slope = slope / slope.mean()
    contrast = slopes(smooth(picture[None], 3)).square().mean().sqrt() + 1e-6
    picture, deviations = picture / contrast, deviations / contrast
    bands = _bands(picture)
    frames, _, height, width = deviations.shape
    return torch.cat(
        [
            torch.log(power_curve(picture[None, None])[0, 1:] + 1e-6),
            torch.log(power_curve(deviations)[0, 1:] + 1e-6),
            _edges(bands),
            _flicker(bands, deviations[:, 0]),
            _scatter(stack, slope) - 2 * contrast.log(),
            _motion(stack, slope),
            picture.new_tensor([math.log(frames), 1 / frames, 1 / math.sqrt(height * width)]),
            _lasting(deviations * slope.sqrt()),
            _lasting(stack.flow),
            picture.new_tensor([still_share is not None, 1 if still_share is None else still_share]),
        ]
    )
