"""Errors, the choice of back end, and what importing costs."""

import importlib.util
import re
import shutil
import sys
import sysconfig
import warnings

import pytest
import torch

import turbkern
from turbkern import _backends, _native, _sources

from .support import (
    NO_NATIVE_GRADIENT,
    OPS,
    ROOT,
    assert_matches_reference,
    basis_conv_call,
    psd_sample_call,
    python,
    resample_call,
    small_call,
    solve_flow_call,
    splat_call,
    warp_call,
    warp_sum_call,
)

every_op = pytest.mark.parametrize("op", OPS)


@pytest.mark.parametrize(
    ("op", "name", "shape", "expected"),
    [
        ("basis_conv", "image", (9, 11), "(N, C, H, W)"),
        ("basis_conv", "weights", (2, 3, 2, 3), "(2, 3, 3, 4) for a 9 x 11 image at spacing 4"),
        ("basis_conv", "basis", (3, 4, 4), "(K, S, S) or (C, K, S, S), with S odd"),
        ("basis_conv", "basis", (3, 3, 5), "(K, S, S) or (C, K, S, S), with S odd"),
        ("basis_conv_adjoint", "basis", (5, 3, 3, 3), "(2, K, S, S) for 2 channels"),
        ("psf_conv", "psfs", (2, 2, 2, 3, 3), "(2, 2, 3, S, S) with S odd, for a 5 x 6 image at spacing 4"),
        ("psf_conv", "psfs", (2, 3, 2, 3, 3, 3), "(2, 2, 2, 3, S, S) with S odd, for a 5 x 6 image at spacing 4"),
        ("splat", "image", (2, 2, 7, 9), "(2 or 1, C, 6, 19) like flow"),
        ("warp", "flow", (2, 6, 19, 2), "(N, 2, H, W)"),
        ("warp", "image", (3, 2, 7, 9), "(2 or 1, C, H, W) for 2 flows"),
        ("warp", "image", (1, 2, 0, 9), "at least one pixel high and wide"),
        ("factored_sample", "plane", (19, 0, 5), "(Q, h, w) with at least one node"),
        ("factored_sample", "line", (3, 19), "(19, T) with at least one node"),
        ("factored_sample", "coords", (7, 2), "(..., 3)"),
        ("psd_sample", "amplitude", (4, 5), "(M, Fy, Fx)"),
        ("psd_sample", "noise", (3, 4, 5), "(N, 3, 4, 5) like amplitude"),
        ("psd_sample", "fx", (4,), "(5,) for a 4 x 5 spectrum"),
        ("psd_sample", "mixing", (3, 2), "(L, 3) for 3 modes"),
        ("resample", "image", (9,), "(..., H, W)"),
        ("warp_sum", "frames", (2, 9, 21), "(N, C, H, W)"),
        ("warp_sum", "flow", (2, 2, 9, 21), "(2, 2, 3, 6) for 9 x 21 frames at spacing 4"),
        ("warp_sum", "trust", (2, 1, 3, 6), "(2, 1, 9, 21) like frames"),
        ("flow_equations", "frames", (2, 3, 9, 21), "(N, 1, H, W)"),
        ("flow_equations", "reference", (1, 9, 21), "(2 or 1, 1, 9, 21) like frames"),
        ("solve_flow", "flow", (2, 4, 19), "(N, 2, h, w)"),
        ("solve_flow", "pull", (1, 2, 4, 19), "(2, 2, 4, 19) like flow"),
        ("solve_flow", "curvature", (2, 2, 4, 19), "(2 or 1, 3, 4, 19) like flow"),
        ("solve_flow", "stiffness", (3,), "() or (2,)"),
    ],
)
def test_wrong_shape(op, name, shape, expected):
    with pytest.raises(ValueError, match=re.escape(f"{op}: {name} must be {expected}, got {shape}")):
        small_call(op).replace(**{name: torch.zeros(shape, dtype=torch.float64)})()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (warp_call(mode="cubic"), "mode must be one of bicubic, catmull_rom, bilinear, nearest, lanczos, got 'cubic'"),
        (basis_conv_call(padding_mode="wrap"), "padding_mode must be one of reflection, border, zeros, got 'wrap'"),
        (basis_conv_call((1, 1, 1, 1), spacing=-1), "spacing must be from 1"),
        (psd_sample_call(size=(3,)), "size must be (h, w)"),
        (splat_call(size=(0, 3)), "size must be (H, W) with at least one pixel, got (0, 3)"),
        (resample_call(kernel="box"), "kernel must be one of gaussian, hat, got 'box'"),
        (resample_call(width=0), "step and width must be positive and finite, got 2.0 and 0.0"),
        (warp_sum_call(spacing=128), "spacing must be from 1 to 127, got 128"),
        (solve_flow_call(steps=0), "steps must be at least 1, got 0"),
    ],
)
def test_wrong_option(call, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        call()


@pytest.mark.parametrize("op", [op for op in OPS if op != "resample"])
def test_wrong_dtype_or_device(op):
    call = small_call(op)
    first, second, *_ = call.tensors
    with pytest.raises(TypeError, match=f"{op}: {first} must be float32, .* got torch.uint8"):
        call.replace(**{first: call.tensors[first].byte()})()
    with pytest.raises(TypeError, match=f"{op}: {second} must be torch.float64, .* got torch.float32"):
        call.replace(**{second: call.tensors[second].float()})()
    with pytest.raises(ValueError, match=f"{op}: {second} must be on cpu like {first}, got meta"):
        call.replace(**{second: call.tensors[second].to("meta")})()


def test_the_backward_op_checks_its_gradient():
    image, flow = warp_call().tensors.values()
    with pytest.raises(ValueError, match=re.escape("grad must be (2, 2, 6, 19), got (1, 2, 7, 9)")):
        torch.ops.turbkern.warp_backward(image, image, flow, "bicubic", "zeros", [True, True])


@every_op
def test_the_cpu_runs_native_kernels_by_default(op):
    assert turbkern.backends()[op].native
    with warnings.catch_warnings(action="error"):
        small_call(op).results(wanted=() if op in NO_NATIVE_GRADIENT else None)


@pytest.mark.parametrize("op", NO_NATIVE_GRADIENT)
def test_a_gradient_through_the_reference_warns(op):
    with pytest.warns(turbkern.FallbackWarning, match="no derivative"):
        small_call(op).results()


def test_forcing_a_back_end_affects_the_ops_that_have_it():
    before = turbkern.backends()
    with turbkern.use_backend("cpu-baseline"):
        names = {op: backend.name for op, backend in turbkern.backends().items()}
    assert names == dict.fromkeys(OPS, "cpu-baseline") | {"psd_sample": "cpu-blas"}
    assert turbkern.backends() == before


def test_a_forced_back_end_that_cannot_run_raises_its_reason():
    with turbkern.use_backend("cpu-baseline"), pytest.raises(RuntimeError, match="runs on cpu tensors, not meta"):
        turbkern.backends("meta")
    with pytest.raises(ValueError, match=r"must be one of cpu-avx512, .* got 'fast'"):
        turbkern.use_backend("fast").__enter__()


@pytest.mark.parametrize("op", ["basis_conv", "warp", "factored_sample"])
def test_falling_back_warns_unless_asked_for(op, monkeypatch, fresh_choices):
    monkeypatch.setattr(_native, "extension", None)
    call = small_call(op)
    with pytest.warns(turbkern.FallbackWarning, match="extension can't be imported"):
        assert_matches_reference(call)
    torch.compiler.reset()
    with pytest.warns(turbkern.FallbackWarning):
        call.results(torch.compile(call.function(), fullgraph=True, backend="aot_eager"))
    with turbkern.use_backend("reference"), warnings.catch_warnings(action="error"):
        call.results()


@pytest.mark.parametrize("missing", ["a C compiler", "Python.h"])
def test_triton_says_what_it_lacks_to_launch_a_kernel(missing, monkeypatch, tmp_path):
    monkeypatch.setenv("CC", "no-such-compiler" if missing == "a C compiler" else sys.executable)
    monkeypatch.setattr(sysconfig, "get_path", lambda *_: str(tmp_path))
    assert missing in _backends._launcher_obstacle()


def test_an_extension_built_from_other_sources_is_refused_at_import(tmp_path, monkeypatch):
    def import_again():
        spec = importlib.util.find_spec("turbkern._native")
        spec.loader.exec_module(importlib.util.module_from_spec(spec))

    sources = shutil.copytree(ROOT / "csrc", tmp_path / "csrc")
    monkeypatch.setattr(_sources, "FOLDER", sources)
    (sources / "api.h~").write_text("an editor's backup")
    import_again()
    (sources / "cpu/warp/block.h").write_text("")
    with pytest.raises(ImportError, match=re.escape(f"Rebuild it with: pip install -e {tmp_path}")):
        import_again()
    shutil.rmtree(sources)  # as in a wheel
    import_again()


def test_import_loads_only_the_standard_library_and_obeys_the_environment():
    script = """
import sys, torch
before = set(sys.modules)
import turbkern
image = torch.zeros(1, 2, 4, 4, requires_grad=True)
turbkern.warp(image, image).sum().backward()
added = {name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names
print(*sorted(added - {"torch"}), "torch._dynamo" in sys.modules, turbkern.backends()["warp"].name)
"""
    output = python("-c", script, TURBKERN_BACKEND="cpu-baseline")
    assert output.split() == ["turbkern", "False", "cpu-baseline"]
