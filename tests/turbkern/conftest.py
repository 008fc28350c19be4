"""Forcing a back end. With no GPU, Triton's kernels run in its interpreter, and CUDA's in an emulator built here."""

import importlib.util
import os
import sys

import pytest
import torch

import turbkern
from turbkern import _backends, _native

from .support import build_extension

HAS_GPU = torch.cuda.is_available()
if not HAS_GPU:
    os.environ.setdefault("TRITON_INTERPRET", "1")  # Triton reads this as it is imported.


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def emulated_extension():
    if getattr(_native.kernels("cuda"), "device_type", None) == "cpu":
        return _native.extension
    if sys.platform != "linux":
        pytest.skip("the CUDA emulator needs Linux")
    folder = build_extension("emulated", "-DTURBKERN_CUDA=HOST", "-DTURBKERN_AVX=OFF")
    spec = importlib.machinery.PathFinder.find_spec("emulated._C", [str(folder / "turbkern")])
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def fresh_choices():
    """For tests that change what the choice of back end depends on."""
    _backends._choose.cache_clear()
    yield
    _backends._choose.cache_clear()


@pytest.fixture
def device(request, monkeypatch, fresh_choices):
    """Forces the back end that is this fixture's parameter, and gives the device that it runs on."""
    backend = request.param
    device = "cuda" if HAS_GPU and not backend.startswith("cpu-") else "cpu"
    if backend == "cuda" and not HAS_GPU:
        monkeypatch.setattr(_native, "extension", request.getfixturevalue("emulated_extension"))
    op = "psd_sample" if backend in ("cpu-blas", "triton") else "warp"
    obstacle = turbkern.why_not(op, backend, device)
    if obstacle and backend in ("cpu-avx512", "cpu-avx2", "triton", "cuda"):
        pytest.skip(obstacle)
    with turbkern.use_backend(backend):
        yield device
