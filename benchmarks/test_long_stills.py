"""A still's time and memory as the clip grows longer or wider: `pytest benchmarks/test_long_stills.py -s`."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
import skimage.data

import turbulence

CLIPS = [(20, 256, 256), (200, 256, 256), (800, 256, 256), (20, 1080, 1920)]
AIRS = 20  # the frames of a longer clip repeat their air, but not their noise

# A child's peak starts from its parent's size, so the job is the child of a small process.
SMALL_PARENT = "import subprocess, sys; subprocess.run(sys.argv[1:], check=True)"
JOB = """
import json, resource, sys, time, turbulence
from turbulence.media import open_clip
clip = open_clip(sys.argv[1])
turbulence.restore_image(clip, frames=slice(4), roi=(0, 0, 32, 32))
start = time.perf_counter()
turbulence.restore_image(clip)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20)
print(json.dumps({"seconds": time.perf_counter() - start, "peak_gib": peak}))
"""


@pytest.mark.parametrize("shape", CLIPS, ids=lambda shape: "x".join(map(str, shape)))
def test_still(benchmark, shape, tmp_path):
    count, height, width = shape
    scene = cv2.resize(skimage.data.coffee(), (width, height), interpolation=cv2.INTER_AREA)
    airs, random = turbulence.simulate(scene, d_over_r0=2, count=AIRS), np.random.default_rng(0)
    for index in range(count):
        frame = airs[index % AIRS, ..., ::-1] + random.integers(-2, 3, scene.shape, np.int16)
        cv2.imwrite(str(tmp_path / f"{index}.bmp"), frame.clip(0, 255).astype(np.uint8))

    command = [sys.executable, "-c", SMALL_PARENT, sys.executable, "-c", JOB, tmp_path]
    benchmark.extra_info |= json.loads(benchmark.pedantic(subprocess.check_output, (command,)))
    print(f"\n{benchmark.name}:", *(f"{name} {value:.3g}" for name, value in benchmark.extra_info.items()), sep="  ")
