"""Other compilers and options. `pytest tests/turbkern -m builds` runs these; each takes minutes."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from .support import ROOT, build_extension, python

pytestmark = pytest.mark.builds
KERNEL_TESTS = "not triton and not blas and not reference and not compile and not opcheck"


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} isn't on PATH")


def build_package(name, *options):
    folder = build_extension(name, *options)
    shutil.copytree(ROOT / "turbkern", folder / "turbkern", ignore=shutil.ignore_patterns("*.so"), dirs_exist_ok=True)
    return folder


def run_kernel_tests(folder, selection, **environment):
    """From the build's folder, so that its turbkern is the one imported."""
    assert python("-c", "import turbkern; print(turbkern.__file__)", cwd=folder, **environment).startswith(str(folder))
    names = (
        "basis_conv",
        "warp",
        "factored_sample",
        "adjoints",
        "resample",
        "registration",
        "solve_flow",
        "torch_contract",
    )
    files = [Path(__file__).with_name(f"test_{name}.py") for name in names]
    python(
        "-m",
        "pytest",
        "-q",
        "-x",
        "--capture=sys",
        "--confcutdir",
        files[0].parent,
        "-k",
        selection,
        *files,
        cwd=folder,
        **environment,
    )


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize(("openmp", "threading"), [("ON", "OpenMP"), ("OFF", "std::thread")])
def test_without_nvcc(compiler, openmp, threading):
    need(compiler)
    options = f"-DCMAKE_CXX_COMPILER={compiler}", f"-DTURBKERN_OPENMP={openmp}", "-DTURBKERN_CUDA=OFF"
    folder = build_package(f"{compiler}-{openmp}", *options)
    script = "from turbkern import _C; print(_C.threading, hasattr(_C, 'cuda'))"
    assert python("-c", script, cwd=folder).split() == [threading, "False"]
    run_kernel_tests(folder, f"{KERNEL_TESTS} and not cuda")


def test_an_old_nvcc_is_passed_over(tmp_path):
    nvcc = tmp_path / "nvcc"
    nvcc.write_text("#!/bin/sh\necho 'Cuda compilation tools, release 11.5, V11.5.119'\n")
    nvcc.chmod(0o755)
    options = f"-DCMAKE_CUDA_COMPILER={nvcc}", f"-DPython_EXECUTABLE={sys.executable}"
    python("-m", "cmake", "-S", ROOT, "-B", tmp_path / "build", "-GNinja", *options)
    rules = (tmp_path / "build/build.ninja").read_text()
    assert ("warp.cpp" in rules, "warp.cu" in rules) == (True, False)


def test_under_sanitizers():
    """AddressSanitizer and UBSan, on each instruction set and on the emulated CUDA kernels."""
    need("g++")
    folder = build_package("sanitized", "-DCMAKE_CXX_COMPILER=g++", "-DTURBKERN_SANITIZE=ON", "-DTURBKERN_CUDA=HOST")
    runtimes = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    environment = {"LD_PRELOAD": os.pathsep.join(runtimes), "ASAN_OPTIONS": "detect_leaks=0"}
    run_kernel_tests(folder, KERNEL_TESTS, CUDA_VISIBLE_DEVICES="", **environment)


def test_cross_compiles_for_arm():
    need("aarch64-linux-gnu-g++")
    headers = f"-DPython_INCLUDE_DIR={sysconfig.get_path('include')}"  # Both are 64-bit and little-endian.
    target = "-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64", headers
    folder = build_extension("aarch64", *target, "-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++", "-DTURBKERN_CUDA=OFF")
    (module,) = (folder / "turbkern").glob("_C*")
    assert module.read_bytes()[18] == 183  # the ELF header's EM_AARCH64


@pytest.mark.parametrize(("cpu", "backend"), [("Nehalem", "baseline"), ("Haswell", "avx2")])
def test_an_older_cpu_meets_no_newer_instruction(cpu, backend):
    need("qemu-x86_64")
    script = """
import sys
sys.modules["numpy"] = None  # Its BLAS may not run on these CPUs.
import torch, turbkern
x = torch.ones(1, 2, 40, 40, requires_grad=True)
outs = [turbkern.basis_conv(x, torch.ones(1, 9, n, n), torch.ones(9, 5, 5), s) for n, s in ((40, 1), (4, 13))]
outs += [turbkern.warp(x, x), turbkern.factored_sample(x[0], x[0, :, 0], x[..., :3])]
outs += [turbkern.resample(x, (20, 20), 2), turbkern.warp_sum(x, x), turbkern.flow_equations(x[:, :1], x[:, 1:], x)]
outs += [turbkern.solve_flow(outs[-1][:, :3], x, x, torch.ones(()))]
sum(out.sum() for out in outs).backward()
print(turbkern.backends()["warp"].name)
"""
    assert python("-c", script, launcher=["qemu-x86_64", "-cpu", cpu]).strip() == f"cpu-{backend}"
