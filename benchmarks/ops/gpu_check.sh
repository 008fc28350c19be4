#!/usr/bin/env bash
# On a machine with a GPU: build, test every GPU kernel and the CUDA graphs, then time restorations and the ops.
# Downloads nothing. Needs nvcc, cmake and ninja, and a Python (PYTHON) with Triton, pybind11, pytest, pytest-benchmark,
# hypothesis, scikit-image and the project's dependencies, of which av may be missing.
# Usage: gpu_check.sh [RESULTS.json]
set -euo pipefail
results=$(realpath -m "${1:-gpu-results.json}")
cd "$(dirname "$0")/../.."
python=${PYTHON:-python3}
export PYTHONPATH=$PWD:$PWD/python

architecture=$("$python" -c '
import sys, torch
print("%d%d" % torch.cuda.get_device_capability()) if torch.cuda.is_available() else sys.exit("torch finds no GPU")')
cmake -S . -B build/gpu -G Ninja -DTURBKERN_CUDA=ON -DCMAKE_CUDA_ARCHITECTURES="$architecture" \
  -DPython_EXECUTABLE="$(command -v "$python")" -DCMAKE_LIBRARY_OUTPUT_DIRECTORY="$PWD/turbkern"
cmake --build build/gpu

# Most of the time goes on compiling Triton kernels, which pytest-xdist can spread over the cores.
workers=$("$python" -c 'import importlib.util; print("-n8" if importlib.util.find_spec("xdist") else "")')
"$python" -m pytest tests/turbkern --confcutdir tests/turbkern -q -k 'cuda or triton or gpu' $workers
"$python" -m pytest tests/fitting/test_descent.py -q -m gpu

"$python" -m pytest benchmarks/test_restore.py -q -s -k warm_on_a_gpu
"$python" -m turbkern.bench --device cuda --size 256x256 1080x1920 --seconds 0.1 --json "$results" \
  gather scatter gather_dense warp factored_sample psd_sample
