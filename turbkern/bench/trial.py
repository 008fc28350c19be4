"""One contender on one problem: check it, then measure it."""

import functools
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from turbkern.bench import machine
from turbkern.bench.cases import Case, Problem
from turbkern.bench.peers import Function, contenders

PASSES = ("forward", "forward+backward")
TOLERANCE = 2e-3  # of the rms. In float32, grid_sample's coordinates are off by 1e-4 pixels at 1080p.
REMAP_TOLERANCE = 0.03  # Some releases of OpenCV round coordinates to 1/32 of a pixel.


def passes(problem: Problem, contender: str) -> Sequence[str]:
    """Those that a contender can make."""
    differentiable = contender != "cv2.remap" and any(tensor.requires_grad for tensor in problem.tensors.values())
    return PASSES if differentiable else PASSES[:1]


class MismatchError(ValueError):
    """A contender computes something else."""


class Arena:
    """A problem, with the answers that every contender must give: those of our CPU kernel in float64."""

    def __init__(self, case: Case, size: tuple[int, int], device: torch.device) -> None:
        self.case, self.device, self.problem = case, device, case.problem(size, device)
        self.tensors = list(self.problem.tensors.values())
        self.contenders = contenders(self.problem)
        out = self.problem.ours(*self.tensors)
        self.grad = torch.randn(out.shape, generator=torch.Generator().manual_seed(1)).to(out)

    @functools.cached_property
    def truth(self) -> list[Tensor]:
        precise = [tensor.detach().cpu().double().requires_grad_(tensor.requires_grad) for tensor in self.tensors]
        results = self.run(self.problem.ours, precise, backward=any(tensor.requires_grad for tensor in precise))
        return [result.to(self.device, torch.float32) for result in results]

    def run(self, function: Function, tensors: Sequence[Tensor], backward: bool) -> list[Tensor]:
        with torch.set_grad_enabled(backward):
            out = function(*tensors)
        leaves = [tensor for tensor in tensors if tensor.requires_grad]
        return [out.detach(), *(torch.autograd.grad(out, leaves, self.grad.to(out)) if backward else ())]


class Trial:
    def __init__(self, arena: Arena, name: str, function: Function, which: str) -> None:
        self.arena = arena
        self.eager = functools.partial(arena.run, function, arena.tensors, backward=which != "forward")
        error, traffic = self._check(name)
        forward, backward = arena.problem.flops
        flops = forward if which == "forward" else forward + backward
        start = time.perf_counter()
        peak = machine.peak_bytes(self.eager, arena.device)
        self._rough_seconds = time.perf_counter() - start
        self.record: dict[str, Any] = {
            "case": arena.case.name,
            "size": "x".join(map(str, arena.problem.size)),
            "pass": which,
            "contender": name,
            "machine": machine.describe(arena.device),
            "error": error,
            "peak_bytes": peak,
            "roofline_seconds": machine.roofline(arena.device).least_seconds(flops, traffic),
        }
        self.step = _graphed(self.eager, arena.device) if arena.device.type == "cuda" else self.eager

    def _check(self, name: str) -> tuple[float, int]:
        """The worst result's relative rms error, and the bytes that any contender must read and write."""
        results, errors = self.eager(), []
        for result, truth in zip(results, self.arena.truth, strict=False):
            if result.shape != truth.shape:
                raise MismatchError(f"{name} gives shape {tuple(result.shape)}, not {tuple(truth.shape)}")
            errors.append((result - truth).norm() / truth.norm().clamp(min=1e-30))
        error = torch.stack(errors).max().item()
        if not error < (REMAP_TOLERANCE if name == "cv2.remap" else TOLERANCE):
            raise MismatchError(f"{name} computes something else: its relative error is {error:.2g}")
        inputs = sum(tensor.nbytes for tensor in self.arena.tensors) + results[0].nbytes
        return error, inputs * min(len(results), 2) + sum(result.nbytes for result in results[1:])

    def __call__(self) -> None:
        self.step()
        machine.finish(self.arena.device)

    def rounds(self, budget: float) -> int:
        """How many fit in about `budget` seconds, and at least three."""
        rough = self._rough_seconds
        if rough < budget:  # Measuring memory has its own cost, or may not have run the step at all.
            rough = machine.seconds(self.step, self.arena.device)
        return max(3, min(int(budget / rough), 1000))

    def stats(self, budget: float) -> dict[str, float]:
        """Seconds, under pytest-benchmark's names."""
        times = [machine.seconds(self.step, self.arena.device) for _ in range(self.rounds(budget))]
        low, median, high = statistics.quantiles(times, method="inclusive")
        return {"median": median, "iqr": high - low, "min": min(times), "rounds": len(times)}


def _graphed(step: Callable[[], object], device: torch.device) -> Callable[[], object]:
    """Replaying a CUDA graph leaves out Python's and the launches' time, for every contender alike."""
    with torch.cuda.device(device):
        side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            step()
        with torch.cuda.graph(graph, stream=side):
            step()
    return graph.replay
