import cv2
import pytest
import skimage.data
import torch

from turbulence import restore_image, simulate
from turbulence.evaluation import align, psnr
from turbulence.optics.resampling import displace
from turbulence.restoration import pieces
from turbulence.signal.filters import smooth


@pytest.fixture(scope="module")
def long(scene):
    """A truth and 150 noisy frames."""
    truth = scene[:, 16:112, 16:112]
    return truth, simulate(truth, d_over_r0=2, count=150, noise=0.03, device="cpu")


@pytest.fixture(scope="module")
def wide():
    """A truth of 96 x 300, and frames from a camera that shakes."""
    scene = torch.from_numpy(cv2.resize(skimage.data.camera(), (316, 316), interpolation=cv2.INTER_AREA))[None] / 255
    frames = simulate(scene[:, 60:172], d_over_r0=2, count=10, noise=0.005, device="cpu")
    path = [(0, 3), (8, -5), (-6, 2), (3, 8), (-7, -7), (0, -3), (-8, 5), (6, -2), (-3, -8), (7, 7)]
    views = [frame[:, 8 + y : 104 + y, 8 + x : 308 + x] for frame, (x, y) in zip(frames, path, strict=True)]
    return scene[:, 68:164, 8:308], torch.stack(views)


def scores(result, truth):
    """Plain and aligned."""
    return [psnr(image[:, 8:-8, 8:-8], truth[:, 8:-8, 8:-8]) for image in (result.image, align(result.image, truth))]


@pytest.mark.parametrize("preset", ["fast", "default"])
def test_the_frames_that_are_only_stacked_add_to_the_score(long, preset):
    truth, frames = long
    few, many = (restore_image(frames, preset=preset, keep=keep) for keep in (0.16, 1))
    assert (len(few.frames_used), len(many.frames_used), len(many.frames_fitted)) == (24, 150, 24)
    assert set(few.left_out.values()) == {"less sharp than the rest"}
    assert all(more > less + 0.5 for more, less in zip(scores(many, truth), scores(few, truth), strict=True))


def test_an_iterator_gives_the_same_as_an_array(long):
    frames = long[1][:40]
    assert torch.equal(*(restore_image(source, preset="fast").image for source in (frames, iter(frames))))


def test_a_long_clip_has_the_mean_geometry_of_all_its_frames(scene):
    """The soft frames, which are only stacked, are bent one way, and the sharp ones the other."""
    columns = torch.arange(128.0)
    bend = torch.zeros(1, 2, 128, 128)
    bend[:, 1] = torch.sin(2 * torch.pi * columns / 128)
    tilts = smooth(torch.randn(24, 2, 128, 128, generator=torch.Generator().manual_seed(0)), 10)
    tilts = 1.5 * (tilts - tilts.mean(0)) / tilts.std()
    sharp, soft = displace(scene[None], tilts + bend), smooth(displace(scene[None], tilts - bend), 0.6)
    frames = torch.stack([sharp, soft], 1).flatten(0, 1)
    result = restore_image(frames, sharpen=0)
    assert result.frames_fitted == list(range(0, 48, 2))
    assert scores(result, scene)[0] > psnr(displace(scene[None], bend)[0], scene) + 6


def test_what_crosses_the_stacked_frames_is_taken_out(long):
    frames = long[1][:64].clone()
    clean = restore_image(frames, sharpen=0).image
    for index, frame in enumerate(frames):
        frame[:, 40:56, index * 11 % 80 :][..., :16] = 1
    left, ghost = (
        (image - clean)[:, 40:56].mean() for image in (restore_image(frames, sharpen=0).image, frames.mean(0))
    )
    assert left.abs() < ghost / 3


def test_tiles_change_nothing(wide):
    truth, frames = wide
    whole, tiled = (restore_image(frames, tile=tile) for tile in (None, 160))
    assert not torch.equal(whole.image, tiled.image)
    assert scores(tiled, truth) == pytest.approx(scores(whole, truth), abs=0.1)
    assert (tiled.image - whole.image).abs().mean((0, 1)).max() < 0.01


def test_a_stopped_job_resumes_and_other_work_is_not_reused(long, tmp_path):
    frames, options, stages = torch.cat([long[1][:30]] * 2, 3), {"preset": "fast", "tile": 128}, []

    def stop_at_second_tile(stage, _):
        stages.append(stage)
        if stages.count("deconvolve") == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        restore_image(frames, work=tmp_path, progress=stop_at_second_tile, **options)
    shares = []
    resumed = restore_image(frames, work=tmp_path, progress=lambda _, at: shares.append(at), **options)
    assert shares[-1] == 1
    assert list(resumed.seconds) == ["read", "deconvolve"]
    assert torch.equal(resumed.image, restore_image(frames, **options).image)
    frames[29, 0, 5, 5] += 0.01
    assert "register" in restore_image(frames, work=tmp_path, **options).seconds


def test_a_full_gpu_leads_to_smaller_tiles(monkeypatch, wide):
    def deconvolve(blurred, *_):
        if blurred.shape[-1] > 200:
            raise torch.OutOfMemoryError
        return blurred

    monkeypatch.setattr(pieces, "deconvolve", deconvolve)
    calls = []
    result = restore_image(wide[1][:4], preset="fast", tile=300, progress=lambda *call: calls.append(call))
    assert result.settings.tiles.size == 210
    stages, shares = zip(*calls, strict=True)
    assert "calibrate" not in stages[stages.index("deconvolve") :]
    assert list(shares) == sorted(shares)


@pytest.mark.parametrize("tile", [None, 128])
def test_progress_reaches_one_with_tiles_and_stacked_frames(long, tile):
    shares = []
    restore_image(
        torch.cat([long[1][:32, :, :48]] * 2, 3), sharpen=0, tile=tile, progress=lambda _, at: shares.append(at)
    )
    assert shares == sorted(shares)
    assert shares[-1] == 1
