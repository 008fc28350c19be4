"""Errors, the choice of back end, and what importing costs."""

import importlib.util
import re
import shutil
import warnings

import pytest
import torch

import turbkern
from turbkern import _native, _sources

from .support import (
    OPS,
    ROOT,
    assert_matches_reference,
    basis_conv_call,
    psd_sample_call,
    python,
    small_call,
    warp_call,
)

every_op = pytest.mark.parametrize("op", OPS)


@pytest.mark.parametrize(
    ("op", "name", "shape", "expected"),
    [
        ("basis_conv", "image", (9, 11), "(N, C, H, W)"),
        ("basis_conv", "weights", (2, 3, 2, 3), "(2, 3, 3, 4) for a 9 x 11 image at spacing 4"),
        ("basis_conv", "basis", (3, 4, 4), "(K, S, S) with S odd"),
        ("basis_conv", "basis", (3, 3, 5), "(K, S, S) with S odd"),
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
    ],
)
def test_wrong_option(call, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        call()


@every_op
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
        small_call(op).results()


def test_forcing_a_back_end_affects_the_ops_that_have_it():
    before = turbkern.backends()
    with turbkern.use_backend("cpu-baseline"):
        assert [backend.name for backend in turbkern.backends().values()] == ["cpu-baseline"] * 3 + ["cpu-blas"]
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
