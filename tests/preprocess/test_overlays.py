import cv2
import numpy as np
import pytest
import torch

import turbulence
from turbulence.errors import InputError
from turbulence.media import write_still
from turbulence.preprocess.footage import Footage
from turbulence.preprocess.sensor import Sensor
from turbulence.signal.cells import widen
from turbulence.simulation.codecs import compress


def written(text, scale=0.5, thickness=1, at=(6, 22)):
    page = np.zeros((128, 128), np.uint8)
    return torch.from_numpy(cv2.putText(page, text, at, cv2.FONT_HERSHEY_SIMPLEX, scale, 255, thickness)) / 255


def found_in(frames):
    return Sensor.of(Footage(frames, slice(None), None)).overlays.mask


RETICLE = cv2.drawMarker(cv2.circle(np.zeros((128, 128), np.float32), (64, 64), 30, 1), (64, 64), 1, markerSize=90)
INK = {
    "caption": written("CAM 12")[None],
    "thick letters": written("HI", 2, 12, (30, 70))[None],
    "reticle": torch.from_numpy(RETICLE)[None],
    "clock": torch.stack([written(f"12:31:{6 + time // 2:02}") for time in range(16)]),
    "frame counter": torch.stack([written(f"No. 4{7 * time:03}") for time in range(16)]),
}


@pytest.fixture(scope="module")
def hazy(turbulent):
    return 0.15 + 0.6 * turbulent


def inked(frames, ink):
    return frames.lerp(torch.ones(()), ink[:, None])


@pytest.mark.parametrize(("codec", "quality"), [(None, None), ("h264", 26), ("jpeg", 60)])
@pytest.mark.parametrize("name", INK)
def test_overlays_are_found_whole_and_little_else(hazy, name, codec, quality):
    frames, ink = inked(hazy, INK[name]), INK[name].amax(0) > 0.3
    found = found_in(compress(frames, codec, quality) if codec else frames)
    assert found[ink].all()
    assert not found[~widen(ink, 10)].any()


def test_a_caption_is_found_while_the_camera_pans(scene):
    frames = torch.stack([scene.roll(3 * time, -1) for time in range(9)])
    assert found_in(inked(0.7 * frames, INK["caption"]))[INK["caption"][0] > 0.3].all()


def test_the_scene_is_no_overlay(scene, turbulent):
    noise = 0.004 * torch.randn(turbulent.shape, generator=torch.Generator().manual_seed(0))
    planet = torch.from_numpy(cv2.circle(np.zeros((128, 128), np.float32), (60, 60), 12, 0.8, -1))
    near = turbulent.clone()
    near[..., 80:, :] = (scene + noise)[..., 80:, :]
    busy = inked(0.5 * scene, INK["caption"]) + noise
    for time, frame in enumerate(busy):
        frame[:, 60:100, 8 * time :][..., :30] = 100 * noise[time, :, :40, : min(30, 128 - 8 * time)]
    footage = {
        "calm, with something passing": busy,
        "turbulent": turbulent,
        "frozen by a codec": compress(turbulent, "h264", 30),
        "weak air": turbulence.simulate(scene, d_over_r0=0.3, count=9, noise=0.003),
        "calm, with writing": inked(scene, INK["caption"]) + noise,
        "a planet in calm air": planet + noise,
        "a near foreground": near,
    }
    assert [name for name, frames in footage.items() if found_in(frames).any()] == []


def test_a_still_shows_the_middle_frames_clock_and_is_otherwise_as_without_it(hazy):
    frames = inked(hazy, INK["clock"])
    plain, result = (turbulence.restore_image(one, preset="fast") for one in (hazy, frames))
    ink = INK["clock"].amax(0) > 0
    assert torch.equal(result.image[:, ink], frames[8][:, ink])
    sharpening = (plain.image - hazy.mean(0))[:, 40:].std()
    assert (result.image - plain.image)[:, 40:].std() < 0.15 * sharpening
    assert result.remarks[-1].startswith("Kept the overlays")


def test_a_shaking_camera_sees_behind_its_caption(hazy):
    corners = [(2 * (5 * time % 16), 2 * (7 * time % 16)) for time in range(16)]
    frames = torch.stack([frame[:, y : y + 96, x : x + 96] for frame, (y, x) in zip(hazy, corners, strict=True)])
    ink = written("CAM 12", at=(16, 50))[None, :96, :96]
    plain, image = (
        turbulence.restore_image(one, preset="fast", sharpen=0).image for one in (frames, inked(frames, ink))
    )
    beside = widen(ink > 0, 12) & ~widen(ink > 0, 2)
    assert (image - plain)[beside].square().mean().sqrt() < 0.01
    assert torch.equal(image[ink > 0.5], inked(frames, ink)[8][ink > 0.5])


def test_each_frame_of_video_keeps_its_own_clock(hazy):
    frames = (255 * inked(hazy, INK["clock"])[:8, :, :64]).byte()
    ink = INK["clock"][:8, :64].amax(0) > 0
    restored = turbulence.restore_video(frames, preset="fast").frames
    assert torch.equal(restored[..., ink], frames[..., ink])
    assert restored[..., 40:, :].float().std(0).mean() < 0.5 * frames[..., 40:, :].float().std(0).mean()


@pytest.mark.parametrize("form", ["file", "the region's array"])
def test_a_mask_names_more_overlays_and_keys_the_work(turbulent, tmp_path, form):
    mask = np.zeros((128, 128), np.uint8)
    mask[40:50, 30:44] = 255
    write_still(tmp_path / "mask.png", mask)
    options = {"roi": (20, 30, 48, 40), "preset": "fast", "sharpen": 0}
    given = tmp_path / "mask.png" if form == "file" else mask[30:70, 20:68] > 0
    image = turbulence.restore_image(turbulent[:6], mask=given, work=tmp_path / "work", **options).image
    assert torch.equal(image[:, 10:20, 10:24], turbulent[3, :, 40:50, 30:44])
    after = turbulence.restore_image(turbulent[:6], work=tmp_path / "work", **options).image
    assert torch.equal(after, turbulence.restore_image(turbulent[:6], **options).image)


@pytest.mark.parametrize("restore", ["restore_image", "restore_video"])
@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (np.zeros((20, 30), bool), "the mask is 30 x 20, but the frames are 128 x 128 and the region is 48 x 40"),
        (torch.ones(128, 128), "white all over"),
        ([1, 0], "the mask can't be used"),
    ],
)
def test_a_wrong_mask_is_refused(turbulent, restore, mask, message):
    with pytest.raises(InputError, match=message):
        getattr(turbulence, restore)(turbulent, roi=(20, 30, 48, 40), mask=mask, progress=pytest.fail)
