"""Whole restorations against the plain flow stack, on the same frames: `pytest benchmarks/test_restore.py -s`."""

import json
import statistics
import subprocess
import sys
import timeit

import cv2
import numpy as np
import pytest
import skimage.data
import torch

import turbulence

CLIPS = {
    "20x256x256": (20, 256, 256),
    "8x97x131": (8, 97, 131),
    "20x720x1280": (20, 720, 1280),
    "video-24x256x256": (24, 256, 256),
}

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


def film(count, height, width, folder, pan=0):
    """Frames, which are also saved in the folder. The camera moves by `pan` pixels a frame."""
    scene = cv2.resize(skimage.data.coffee(), (width + pan * count, height), interpolation=cv2.INTER_AREA)
    wide = turbulence.simulate(scene, d_over_r0=2, count=count, noise=0.005)
    frames = np.stack([frame[:, pan * index :][:, :width] for index, frame in enumerate(wide)])
    for index, frame in enumerate(frames):
        cv2.imwrite(str(folder / f"{index}.png"), frame[..., ::-1])
    return frames


@pytest.fixture(scope="module", params=CLIPS)
def clip(request, tmp_path_factory):
    """Whether it is restored to video, its frames, a folder of the same, and the plain flow stack's seconds."""
    is_video, folder = request.param.startswith("video"), tmp_path_factory.mktemp("clip")
    frames = film(*CLIPS[request.param], folder, pan=int(is_video))
    peer = statistics.median(timeit.repeat(lambda: plain_flow_stack(frames), number=1, repeat=3))
    return is_video, frames, folder, peer


def peak_gib(*arguments):
    """Of one run of `turbulence restore`."""
    command = [sys.executable, "-m", "turbulence", "restore", "--overwrite", *arguments]
    peak = subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, *command])
    return int(peak) / 2 ** (30 if sys.platform == "darwin" else 20)


def rounds(frames):
    return 3 if frames.size < 10**7 else 1


def report(benchmark, peer, **more):
    seconds = benchmark.stats["median"]
    against = {"plain_flow_stack": peer, "ratio": seconds / peer} if peer else {}
    benchmark.extra_info |= {"seconds": seconds, **against, **more}
    print(f"\n{benchmark.name}:", *(f"{name} {value:.3g}" for name, value in benchmark.extra_info.items()), sep="  ")


@pytest.mark.parametrize("preset", ["fast", "default"])
def test_python(benchmark, clip, preset):
    is_video, frames, _, peer = clip
    restore = turbulence.restore_video if is_video else turbulence.restore_image
    benchmark.pedantic(restore, (frames,), {"preset": preset}, rounds=rounds(frames))
    report(benchmark, peer)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(
    ("restore", "shape", "target"),
    [
        pytest.param(turbulence.restore_image, (20, 256, 256), 1, id="20x256x256"),
        pytest.param(turbulence.restore_image, (20, 1080, 1920), 0.5, id="20x1080x1920"),
        pytest.param(turbulence.restore_video, (25, 540, 540), 20, id="video-25x540x540"),
        pytest.param(turbulence.restore_video, (25, 1080, 1920), 25 / 30, id="video-25x1080x1920"),
    ],
)
def test_warm_on_a_gpu(benchmark, restore, shape, target, tmp_path):
    """From NumPy to NumPy, after one call that compiles the kernels. The targets are seconds on an H100."""
    frames = film(*shape, tmp_path, pan=int(restore is turbulence.restore_video))
    result = benchmark.pedantic(restore, (frames,), {"device": "cuda"}, rounds=3, warmup_rounds=1)
    print(f"\n{torch.cuda.get_device_name()}", end="")
    report(benchmark, None, target=target, **result.seconds)


@pytest.mark.parametrize("preset", ["fast", "default"])
def test_command(benchmark, clip, preset, tmp_path):
    is_video, frames, folder, peer = clip
    arguments = folder, "-o", tmp_path / ("video.mkv" if is_video else "still.png"), "--preset", preset
    report(benchmark, peer, peak_gib=benchmark.pedantic(peak_gib, arguments, rounds=rounds(frames)))


@pytest.mark.parametrize("preset", ["fast", "default"])
@pytest.mark.parametrize("count", [24, 40])
def test_ten_times_longer_video(benchmark, count, preset, tmp_path):
    """The times leave out start-up, which would flatter the ratio."""
    film(10 * count, 192, 192, tmp_path)
    record = tmp_path / "record.json"

    def run(frames):
        peak = peak_gib(
            tmp_path, "-o", tmp_path / "video.mkv", "--preset", preset, "--frames", frames, "--json", record
        )
        return sum(json.loads(record.read_text())["seconds"].values()), peak

    (seconds, gib), (long_seconds, long_gib) = run(f":{count}"), benchmark.pedantic(run, [":"])
    ratios = {"time_ratio": long_seconds / seconds, "memory_ratio": long_gib / gib}
    report(benchmark, None, **ratios, short_seconds=seconds, short_gib=gib)
