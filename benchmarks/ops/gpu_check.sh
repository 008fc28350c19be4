#!/usr/bin/env bash
# Checks and times everything on a machine with a GPU, in parts that are each stopped before five minutes.
# A part that fails doesn't stop the others, and keeps its log and whatever it had measured in FOLDER.
#
# Usage: gpu_check.sh [FOLDER [PART...]]
#
# Downloads nothing. Needs nvcc, compute-sanitizer, cmake and ninja, and a Python (PYTHON) with Triton, pybind11, pytest,
# pytest-benchmark, hypothesis, scikit-image and the project's dependencies, of which av may be missing.
set -uo pipefail
all_parts=(build cuda triton graphs pixels sanitizer still video warps blurs)
folder=$(realpath -m "${1:-gpu-results}")
script=$(realpath "$0")
cd "$(dirname "$script")/../.." || exit
python=${PYTHON:-python3}
export PYTHONPATH=$PWD:$PWD/python PYTHONUNBUFFERED=1

build() {
  architecture=$("$python" -c 'import torch; print("%d%d" % torch.cuda.get_device_capability())') &&
    cmake -S . -B build/gpu -G Ninja -DTURBKERN_CUDA=ON -DCMAKE_CUDA_ARCHITECTURES="$architecture" \
      -DCMAKE_CUDA_FLAGS=-lineinfo -DPython_EXECUTABLE="$(command -v "$python")" \
      -DCMAKE_LIBRARY_OUTPUT_DIRECTORY="$PWD/turbkern" &&
    cmake --build build/gpu &&
    "$python" -c 'import sys, turbkern; sys.exit(turbkern.why_not("warp", "cuda", "cuda"))'
}

kernel_tests() { "$python" -m pytest tests/turbkern --confcutdir tests/turbkern --ignore tests/turbkern/test_gpu_builds.py -v "$@"; }
restorations() { "$python" -m pytest benchmarks/test_restore.py -v -s --benchmark-json "$folder/$part.json" -k "$1"; }
ops() { "$python" -m turbkern.bench --device cuda --size 1080x1920 --seconds 0.1 --json "$folder/$part.json" "$@"; }

cuda() { kernel_tests -k '(cuda or gpu) and not (triton or conv or psd or inductor)'; }
# Most of the time goes on compiling, which pytest-xdist can spread over the cores.
triton() {
  mapfile -t workers < <("$python" -c 'import xdist; print("-n8")' 2>/dev/null)
  kernel_tests -k 'triton or ((cuda or gpu) and (conv or psd or inductor))' "${workers[@]}"
}
graphs() { "$python" -m pytest tests/test_descent.py -v -m gpu; }
pixels() { "$python" -m pytest tests/test_devices.py -v -m gpu; }
# Without torch's allocator, each tensor has bounds of its own.
sanitizer() {
  local status=0
  for tool in memcheck racecheck synccheck; do
    PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool "$tool" --error-exitcode 1 --kernel-name kns=turbkern \
      "$python" -m pytest tests/turbkern/test_torch_contract.py --confcutdir tests/turbkern -q \
      -k 'cuda and (one_pixel or bit_for_bit or cropped)' || status=1
  done
  return $status
}
still() { restorations 'warm_on_a_gpu and not video'; }
video() { restorations 'warm_on_a_gpu and video'; }
warps() { ops warp bilinear lanczos factored_sample resample warp_sum flow_equations solve_flow; }
blurs() { ops gather scatter psd_sample gather_dense; }

if [[ -n ${GPU_CHECK_PART:-} ]]; then
  part=$GPU_CHECK_PART
  "$part"
  exit
fi

parts=("${@:2}")
((${#parts[@]})) || parts=("${all_parts[@]}")
for part in "${parts[@]}"; do
  [[ " ${all_parts[*]} " == *" $part "* ]] || { echo "PART must be one of ${all_parts[*]}, got $part" >&2; exit 2; }
done
# With no GPU the tests would pass, in the emulator.
"$python" -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "torch finds no GPU")' || exit 2

mkdir -p "$folder" || exit 2
failed=0
for part in "${parts[@]}"; do
  SECONDS=0
  GPU_CHECK_PART=$part timeout --signal INT --kill-after 15 280 "$script" "$folder" >"$folder/$part.log" 2>&1
  case $? in
    0) outcome=passed ;;
    124 | 137) outcome="ran out of time" failed=1 ;;
    *) outcome=failed failed=1 ;;
  esac
  echo "$part: $outcome after $SECONDS s; see $folder/$part.log" | tee -a "$folder/summary.txt"
done
exit $failed
