"""Inputs for each op, and the comparison with its reference."""

import os
import subprocess
import sys
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

import turbkern
from turbkern._backends import CANDIDATES
from turbkern._native import MODES, PADDING_MODES

__all__ = ["MODES", "PADDING_MODES"]

ROOT = Path(__file__).parents[2]
OPS = tuple(CANDIDATES)
NO_NATIVE_GRADIENT = ("warp_sum", "flow_equations", "solve_flow")
COORDINATES = {"flow", "coords", "fy", "fx"}


def python(*args, cwd=ROOT, launcher=(), **environment):
    """Run this interpreter, with its environment's tools on PATH, and give what it printed."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(cwd)} | environment
    done = subprocess.run([*launcher, sys.executable, *args], cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]
    return done.stdout


def build_extension(name, *cmake_options):
    """Build turbkern/_C in a folder of its own under build/, and give that folder."""
    pytest.importorskip("pybind11")
    folder = ROOT / "build" / name
    python("setup.py", "build_ext", "-b", folder, "-t", folder / "temp", CMAKE_ARGS=" ".join(cmake_options))
    return folder


@contextmanager
def threads(count):
    """Keep the references out of this: torch's FFT has been seen to hang on more threads than there are cores."""
    previous = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous)


def examples(count):
    return settings(
        max_examples=count, deadline=None, derandomize=True, database=None, suppress_health_check=HealthCheck
    )


def on_every_backend(op):
    """Runs a test once for each kernel of an op. The `device` fixture forces it, and says where tensors belong."""
    return pytest.mark.parametrize("device", CANDIDATES[op][:-1], indirect=True)


def on_every_op_and_backend(reference=False):
    pairs = [(op, name) for op in OPS for name in CANDIDATES[op] if reference or name != "reference"]
    # Triton's interpreter is slow, and an adjoint launches the kernels that its op does.
    pairs = [(op, name) for op, name in pairs if not (op.endswith("_adjoint") and name == "triton")]
    return pytest.mark.parametrize(("op", "device"), pairs, indirect=["device"])


@dataclass
class Call:
    op: str
    tensors: dict
    options: dict = field(default_factory=dict)

    def to(self, device=None, dtype=None):
        """Coordinates stay at float32 or better."""

        def convert(name, tensor):
            precise = name in COORDINATES and dtype is not None
            return tensor.to(device, torch.promote_types(dtype, torch.float32) if precise else dtype)

        return self.replace(**{name: convert(name, tensor) for name, tensor in self.tensors.items()})

    def replace(self, **tensors):
        return Call(self.op, self.tensors | tensors, self.options)

    def function(self, module=turbkern):
        def of_tensors(*tensors):
            return getattr(module, self.op)(**dict(zip(self.tensors, tensors, strict=True)), **self.options)

        return of_tensors

    def leaves(self, wanted=None):
        return [x.detach().requires_grad_(wanted is None or name in wanted) for name, x in self.tensors.items()]

    def __call__(self):
        return self.function()(*self.tensors.values())

    def results(self, function=None, wanted=None):
        """The output, and the gradients of its product with a pattern that every dtype holds exactly."""
        leaves = self.leaves(wanted)
        out = (function or self.function())(*leaves)
        pattern = torch.randint(-8, 9, out.shape, generator=torch.Generator().manual_seed(1)) / 8
        if out.requires_grad:
            out.backward(pattern.to(out))
        grads = {name: leaf.grad for name, leaf in zip(self.tensors, leaves, strict=True) if leaf.requires_grad}
        return {"out": out.detach(), **grads}


def assert_matches_reference(call, wanted=None, setting=None):
    """Errors are held to a few roundings of the greatest value, or of 1, which is the inputs' scale.

    Only the op runs within the context `setting`.
    """
    expected = call.to("cpu", torch.float64).results(call.function(turbkern.reference), wanted)
    with setting or nullcontext():
        actual = call.results(wanted=wanted)
    dtype = next(iter(call.tensors.values())).dtype
    roundings = {torch.float64: 512, torch.float32: 64}.get(dtype, 1)
    for name, truth in expected.items():
        assert actual[name].dtype == (dtype if name == "out" else call.tensors[name].dtype)
        peak = max(1, truth.nan_to_num(0).abs().max().item()) if truth.numel() else 1
        torch.testing.assert_close(
            actual[name].to("cpu", torch.float64),
            truth,
            rtol=0,
            atol=roundings * torch.finfo(dtype).eps * peak,
            equal_nan=True,
            msg=lambda text, name=name: f"{name}: {text}",
        )


def normal(*shape, seed):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def basis_conv_call(shape=(2, 2, 9, 11), functions=3, taps=3, spacing=4, **options):
    count, _, height, width = shape
    nodes = [-(-(size - 1) // spacing) + 1 for size in (height, width)]
    tensors = {
        "image": normal(*shape, seed=0),
        "weights": normal(count, functions, *nodes, seed=1),
        "basis": normal(functions, taps, taps, seed=2) / taps,
    }
    return Call("basis_conv", tensors, {"spacing": spacing, **options})


def basis_conv_adjoint_call(*args, **options):
    return replace(basis_conv_call(*args, **options), op="basis_conv_adjoint")


def psf_conv_call(shape=(2, 2, 5, 6), taps=3, spacing=4, per_channel=False, **options):
    grid = *shape[: 1 + per_channel], *turbkern.node_count(shape[2:], spacing)
    tensors = {"image": normal(*shape, seed=0), "psfs": normal(*grid, taps, taps, seed=1) / taps}
    return Call("psf_conv", tensors, {"spacing": spacing, **options})


def psf_conv_adjoint_call(*args, **options):
    return replace(psf_conv_call(*args, **options), op="psf_conv_adjoint")


def splat_call(shape=(2, 2, 6, 19), size=(7, 9), reach=1.5, **options):
    tensors = {"image": normal(*shape, seed=0), "flow": reach * normal(shape[0], 2, *shape[2:], seed=1)}
    return Call("splat", tensors, {"size": size, **options})


def warp_call(shape=(1, 2, 7, 9), flows=2, size=(6, 19), reach=1.5, **options):
    return Call("warp", {"image": normal(*shape, seed=0), "flow": reach * normal(flows, 2, *size, seed=1)}, options)


def factored_sample_call(features=19, size=(4, 5), times=3, points=(3, 7)):
    extent = torch.tensor([size[1], size[0], times])
    tensors = {
        "plane": normal(features, *size, seed=0),
        "line": normal(features, times, seed=1),
        "coords": (0.5 + 0.4 * normal(*points, 3, seed=2)) * extent,
    }
    return Call("factored_sample", tensors)


def psd_sample_call(frames=2, modes=3, band=(4, 5), mixed=2, size=(3, 6), spacing=2.5):
    tensors = {
        "amplitude": normal(modes, *band, seed=0),
        "noise": normal(frames, modes, *band, seed=1),
        "fy": 0.1 * normal(band[0], seed=2),
        "fx": 0.1 * normal(band[1], seed=3),
    }
    if mixed is not None:
        tensors["mixing"] = normal(mixed, modes, seed=4)
    return Call("psd_sample", tensors, {"size": size, "spacing": spacing})


def resample_call(shape=(2, 2, 9, 21), size=(5, 11), step=2, kernel="gaussian", width=1.3, **options):
    options = {"size": size, "step": step, "kernel": kernel, "width": width, **options}
    return Call("resample", {"image": normal(*shape, seed=0)}, options)


def warp_sum_call(shape=(2, 2, 9, 21), spacing=4, reach=1.5, trusted=True):
    """The flows are multiples of 1/64, which float32 adds to a pixel's number exactly."""
    count, _, *size = shape
    flow = (64 * reach * normal(count, 2, *turbkern.node_count(size, spacing), seed=1)).round() / 64 + 2**-8
    tensors = {"frames": normal(*shape, seed=0), "flow": flow}
    if trusted:
        tensors["trust"] = normal(count, 1, *size, seed=2).sigmoid()
    return Call("warp_sum", tensors, {"spacing": spacing, "margin": 1.3, "floor": 0.01})


def flow_equations_call(count=2, size=(9, 21), references=1, **options):
    call = warp_sum_call((count, 1, *size), **options)
    tensors = {"frames": None, "reference": normal(references, 1, *size, seed=3)} | call.tensors
    return Call("flow_equations", tensors, call.options)


def solve_flow_call(count=2, size=(4, 19), curvatures=2, stiffnesses=None, steps=3):
    slopes = normal(curvatures, 2, 3, *size, seed=0)
    tensors = {
        "curvature": torch.cat([slopes.square(), slopes.prod(1, keepdim=True)], 1).mean(2),
        "pull": normal(count, 2, *size, seed=1),
        "flow": normal(count, 2, *size, seed=2),
        "stiffness": 0.5 + normal(*([count] if stiffnesses is None else stiffnesses), seed=3).sigmoid(),
    }
    return Call("solve_flow", tensors, {"steps": steps})


def small_call(op):
    return globals()[f"{op}_call"]()
