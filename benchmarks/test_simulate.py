"""The simulator against the published P2S recipe in plain torch: `pytest benchmarks/test_simulate.py -s`."""

import functools
import math
import statistics
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

import turbulence
from turbkern.bench.machine import keep_freed_memory, seconds
from turbulence.networks import perceptron
from turbulence.optics.correlation import path_spectrum
from turbulence.optics.p2s import BASIS_SAMPLING, BASIS_SIZE, trained_p2s
from turbulence.optics.parameters import Optics
from turbulence.optics.psf import exact_psf
from turbulence.optics.zernike import BLUR_MODES, noll_factor
from turbulence.pixels import choose_device

SIZES = {"256": (256, 256), "512": (512, 512), "1080p": (1080, 1920), "4K": (2160, 3840)}
DEVICE = choose_device(None)
OPTICS = Optics(d_over_r0=2)
MODES, FUNCTIONS, TAPS = range(2, 23), 100, 33

# ru_maxrss starts from the parent's size, so the job runs under a small parent of its own.
PEAK_MEMORY = """
import resource, subprocess, sys
job = "import torch, turbulence; turbulence.simulate(torch.rand(3, {}, {}), d_over_r0=2, device='cpu')"
subprocess.run([sys.executable, "-c", job.format(*sys.argv[1:])], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Recipe:
    """Full-size FFT fields, the network at every pixel, and 100 convolutions.

    Only its time counts, so its weights are random. It gets every benefit of the doubt: a network a seventh the size
    of ours, fields on an undoubled grid, a bilinear warp, convolutions by FFT, and all its set-up for free.
    """

    def __init__(self, size):
        self.size, self.padded = size, [16 * math.ceil((side + TAPS) / 16) for side in size]
        fy, fx = torch.fft.fftfreq(size[0])[:, None], torch.fft.rfftfreq(size[1])
        power = path_spectrum([2], OPTICS.footprint * fy, OPTICS.footprint * fx).float()
        self.amplitude = (power / power.sum()).sqrt().to(DEVICE)
        self.mixing = (noll_factor(MODES) * OPTICS.phase_scale).float().to(DEVICE)
        self.network = perceptron(len(MODES) - 2, 100, 100, FUNCTIONS, activation=torch.nn.LeakyReLU).to(DEVICE)
        self.spectra = [torch.fft.rfft2(each, self.padded) for each in torch.rand(FUNCTIONS, TAPS, TAPS, device=DEVICE)]
        self.grid = F.affine_grid(torch.eye(2, 3, device=DEVICE)[None], (1, 1, *size), align_corners=True)

    @torch.no_grad()
    def __call__(self, picture):
        (height, width), half = self.size, TAPS // 2
        noise = torch.randn(len(MODES), *self.amplitude.shape[1:], dtype=torch.complex64, device=DEVICE)
        fields = torch.fft.irfft2(noise * self.amplitude, self.size, norm="forward").flatten(1).T @ self.mixing.T
        shift = fields[:, :2].view(height, width, 2) * (2 * OPTICS.pixels_per_radian / width)
        tilted = F.grid_sample(picture[None], self.grid + shift, padding_mode="reflection", align_corners=True)[0]
        weights = picture.new_empty(FUNCTIONS, height * width)
        step = 4096 if picture.is_cpu else len(fields)  # to stay in cache
        for part, out in zip(fields[:, 2:].split(step), weights.split(step, 1), strict=True):
            out.copy_(self.network(part).T)
        spectrum, frame = torch.fft.rfft2(tilted, self.padded), torch.zeros_like(tilted)
        for weight, function in zip(weights.view(-1, height, width), self.spectra, strict=True):
            blurred = torch.fft.irfft2(spectrum * function, self.padded)
            frame.addcmul_(weight, blurred[:, half : half + height, half : half + width])
        return frame


def median_ms(step, rounds):
    if rounds > 1:
        step()
    return 1000 * statistics.median(seconds(step, DEVICE) for _ in range(rounds))


@pytest.fixture(params=SIZES)
def picture(request):
    keep_freed_memory()
    return torch.rand(3, *SIZES[request.param], device=DEVICE)


def report(benchmark, **figures):
    benchmark.extra_info |= figures
    print(f"\n{benchmark.name}:", *(f"{name} {value:.4g}" for name, value in figures.items()), sep="  ")


def test_against_the_recipe(benchmark, picture):
    """A whole call for one RGB frame, set-up included, and a frame of a longer call."""
    ours, pixels = functools.partial(turbulence.simulate, picture, d_over_r0=OPTICS.d_over_r0), picture[0].numel()
    benchmark.pedantic(seconds, (ours, DEVICE), rounds=15 if pixels < 10**6 else 3, warmup_rounds=1)
    call, count = 1000 * benchmark.stats["median"], 8 if pixels < 10**6 else 2
    frame = median_ms(functools.partial(ours, count=count), 3) / count
    recipe = median_ms(functools.partial(Recipe(picture.shape[1:]), picture), 3 if pixels < 10**6 else 1)
    report(
        benchmark, call_ms=call, frame_ms=frame, ns_a_pixel=1e6 * frame / pixels, recipe_ms=recipe, times=recipe / frame
    )


@pytest.mark.parametrize("size", SIZES)
def test_memory(benchmark, size):
    """Of a whole process that simulates one frame on the CPU."""
    words = [sys.executable, "-c", PEAK_MEMORY, *map(str, SIZES[size])]
    peak = int(benchmark.pedantic(subprocess.check_output, (words,)))
    report(benchmark, peak_gib=peak / 2 ** (30 if sys.platform == "darwin" else 20))


@pytest.mark.parametrize(
    "options",
    [{"scatter": False}, {"blur": False}, {"d_over_r0": 8}, {"footprint": 20}, {"footprint": 100}, {"psf": "exact"}],
    ids=str,
)
def test_settings(benchmark, options):
    keep_freed_memory()
    step = functools.partial(turbulence.simulate, torch.rand(3, 512, 512, device=DEVICE), **{"d_over_r0": 2} | options)
    benchmark.pedantic(seconds, (step, DEVICE), rounds=3, warmup_rounds=1)
    report(benchmark, call_ms=1000 * benchmark.stats["median"])


def test_augmentation(benchmark):
    keep_freed_memory()
    augment = turbulence.RandomTurbulence((0.5, 4), sampling=(1.5, 3), footprint=(40, 150), noise=(0, 0.01))
    batch, generator = torch.rand(16, 3, 256, 256, device=DEVICE), torch.Generator().manual_seed(0)
    benchmark.pedantic(seconds, (lambda: augment(batch, generator), DEVICE), rounds=3, warmup_rounds=1)
    report(benchmark, sample_ms=1000 * benchmark.stats["median"] / len(batch))


@pytest.mark.parametrize("d_over_r0", [1, 2, 3, 4, 6, 8])
def test_p2s_error(benchmark, d_over_r0):
    """The mean relative L2 error against exact PSFs of the same coefficients."""
    p2s, noise = trained_p2s(torch.device("cpu")), torch.randn(500, 19, generator=torch.Generator().manual_seed(1))
    coefficients = noise @ noll_factor(BLUR_MODES).float().T * d_over_r0 ** (5 / 6)
    exact = exact_psf(coefficients, BLUR_MODES, BASIS_SAMPLING, BASIS_SIZE)
    error = torch.tensordot(benchmark.pedantic(p2s.of_rows, (coefficients,)), p2s.basis, dims=1) - exact
    report(benchmark, percent=100 * (error.norm(dim=(1, 2)) / exact.norm(dim=(1, 2))).mean().item())
