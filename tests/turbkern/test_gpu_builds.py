"""The GPU kernels compile, whether or not there is a GPU to run them."""

import json
import shutil
from pathlib import Path

import pytest

from turbkern import _native

from .support import python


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
