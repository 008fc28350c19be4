"""The GPU kernels compile, whether or not there is a GPU to run them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from turbkern import _native

from .compile_cuda import ARCHITECTURES, assemble, known_architectures, to_ptx
from .support import ROOT, python


def test_triton_kernels_compile_for_hopper():
    pytest.importorskip("triton")
    script = Path(__file__).with_name("compile_triton.py")
    assert json.loads(python(script, TRITON_INTERPRET="0")) == {
        "blur_kernel": False,
        "correlate_kernel": False,
        "gather_kernel": True,
        "spread_kernel": True,
        "basis_gradient_kernel": True,
        "transform_kernel": True,
    }


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc isn't on PATH")
def test_cuda_kernels_are_built_where_nvcc_is_found():
    assert _native.kernels("cuda") is not None


@pytest.fixture(scope="module")
def ptx(tmp_path_factory):
    return to_ptx(tmp_path_factory.mktemp("ptx"))


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc isn't on PATH")
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_float32_cuda_kernels_stay_in_registers(architecture, request):
    if architecture not in known_architectures():
        pytest.skip(f"this nvcc doesn't know sm_{architecture}")
    kernels = [kernel for file in request.getfixturevalue("ptx") for kernel in assemble(file, architecture)]
    assert len({kernel.source for kernel in kernels}) == len(request.getfixturevalue("ptx"))
    assert {kernel.name: kernel.local_bytes for kernel in kernels if kernel.local_bytes} == {}


@pytest.mark.skipif(sys.platform != "linux", reason="the script needs GNU's tools")
def test_the_gpu_check_goes_on_after_a_part_fails(tmp_path):
    """With a Python that finds a GPU, and fails the tests of the CUDA graphs."""
    stand_in = tmp_path / "python"
    stand_in.write_text('#!/bin/sh\necho "$@"\ncase "$*" in *test_descent*) exit 1;; esac\n')
    stand_in.chmod(0o755)
    command = [ROOT / "benchmarks/ops/gpu_check.sh", tmp_path / "results", "graphs", "warps"]
    done = subprocess.run(command, env=os.environ | {"PYTHON": str(stand_in)}, capture_output=True)
    assert done.returncode == 1
    summary = (tmp_path / "results/summary.txt").read_text().splitlines()
    assert [line.split(" after")[0] for line in summary] == ["graphs: failed", "warps: passed"]
    assert f"--json {tmp_path}/results/warps.json" in (tmp_path / "results/warps.log").read_text()
