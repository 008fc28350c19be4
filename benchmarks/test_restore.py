"""Whole restorations against the plain flow stack, on the same frames: `pytest benchmarks/test_restore.py -s`."""

import statistics
import subprocess
import sys
import timeit

import cv2
import numpy as np
import pytest
import skimage.data

import turbulence

CLIPS = {"20x256x256": (20, 256, 256), "8x97x131": (8, 97, 131), "20x720x1280": (20, 720, 1280)}

# A child's peak starts from its parent's size, so the command runs under a small parent of its own.
PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def plain_flow_stack(frames):
    """What a lucky-imaging stacker does: three rounds of DIS flow to the mean, cubic resampling and averaging."""
    solver = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    solver.setFinestScale(0)
    greys, pictures = frames.mean(-1).round().astype(np.uint8), frames.astype(np.float32)
    grid = np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in greys.shape[:0:-1])))
    stack = pictures.mean(0)
    for _ in range(3):
        target = stack.mean(-1).clip(0, 255).round().astype(np.uint8)
        moved = [
            cv2.remap(picture, grid + solver.calc(target, grey, None), None, cv2.INTER_CUBIC, None, cv2.BORDER_REFLECT)
            for picture, grey in zip(pictures, greys, strict=True)
        ]
        stack = np.mean(moved, 0)
    return stack


@pytest.fixture(scope="module", params=CLIPS)
def clip(request, tmp_path_factory):
    """Frames, a folder of the same, and the plain flow stack's seconds."""
    count, height, width = CLIPS[request.param]
    scene = cv2.resize(skimage.data.coffee(), (width, height), interpolation=cv2.INTER_AREA)
    frames, folder = turbulence.simulate(scene, d_over_r0=2, count=count, noise=0.005), tmp_path_factory.mktemp("clip")
    for index, frame in enumerate(frames):
        cv2.imwrite(str(folder / f"{index}.png"), frame[..., ::-1])
    return frames, folder, statistics.median(timeit.repeat(lambda: plain_flow_stack(frames), number=1, repeat=3))


def rounds(frames):
    return 3 if frames.size < 10**7 else 1


def report(benchmark, peer, **more):
    seconds = benchmark.stats["median"]
    benchmark.extra_info |= {"seconds": seconds, "plain_flow_stack": peer, "ratio": seconds / peer, **more}
    print(f"\n{benchmark.name}:", *(f"{name} {value:.3g}" for name, value in benchmark.extra_info.items()), sep="  ")


@pytest.mark.parametrize("preset", ["fast", "default"])
def test_python(benchmark, clip, preset):
    frames, _, peer = clip
    benchmark.pedantic(turbulence.restore_image, (frames,), {"preset": preset}, rounds=rounds(frames))
    report(benchmark, peer)


@pytest.mark.parametrize("preset", ["fast", "default"])
def test_command(benchmark, clip, preset, tmp_path):
    frames, folder, peer = clip
    words = ["-m", "turbulence", "restore", folder, "-o", tmp_path / "still.png", "--overwrite", "--preset", preset]

    def peak_gib():
        peak = subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, sys.executable, *words])
        return int(peak) / 2 ** (30 if sys.platform == "darwin" else 20)

    report(benchmark, peer, peak_gib=benchmark.pedantic(peak_gib, rounds=rounds(frames)))
