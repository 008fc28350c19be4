"""What reading costs as a clip grows: opening it, and taking a region of ten frames near its end."""

import numpy as np
import pytest
import tifffile

from turbulence import media

SIDE = 256


@pytest.fixture(scope="module", params=[200, 2000])
def frames(request):
    scene = np.random.default_rng(0).integers(0, 256, (SIDE // 8, SIDE // 8), np.uint8).repeat(8, 0).repeat(8, 1)
    return np.broadcast_to(scene, (request.param, SIDE, SIDE))


@pytest.fixture(scope="module", params=[".mp4", ".mkv", ".tif", ".npy"])
def path(request, frames, tmp_path_factory):
    path = tmp_path_factory.mktemp("clips") / f"clip{request.param}"
    if request.param in (".mp4", ".mkv"):
        with media.open_writer(path, frames[0]) as writer:
            for frame in frames:
                writer.write(frame)
    else:
        (np.save if request.param == ".npy" else tifffile.imwrite)(path, frames)
    return path


def test_open(benchmark, path, frames):
    assert len(benchmark.pedantic(media.open_clip, [path], rounds=5)) == len(frames)


def test_read_near_the_end(benchmark, path):
    clip = media.open_clip(path)
    assert len(benchmark.pedantic(lambda: list(clip.select(slice(-10, None), (64, 64, 64, 64))), rounds=5)) == 10
