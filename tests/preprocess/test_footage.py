import cv2
import numpy as np
import pytest
import torch

from turbulence import InputError
from turbulence.media import open_clip
from turbulence.preprocess import spool
from turbulence.preprocess.footage import Footage

FRAMES = np.arange(30, dtype=np.uint8)[:, None, None] + np.arange(20, dtype=np.uint8) + np.zeros((18, 1), np.uint8)


def camera():
    buffer = FRAMES[0].copy()
    for frame in FRAMES:
        buffer[:] = frame
        yield buffer


@pytest.fixture
def folder(tmp_path):
    for index, frame in enumerate(FRAMES):
        cv2.imwrite(str(tmp_path / f"{index}.png"), frame)
    return tmp_path


@pytest.mark.parametrize("frames", [slice(2, None), slice(3, 20, 2)])
@pytest.mark.parametrize("form", ["array", "list", "camera", "clip"])
def test_any_source_can_be_read_again_at_any_positions(monkeypatch, folder, form, frames):
    monkeypatch.setattr(spool, "_IN_MEMORY", 1000)
    source = {"array": FRAMES, "list": list(FRAMES), "camera": camera(), "clip": open_clip(str(folder))}[form]
    footage = Footage(source, frames, (3, 1, 16, 17))
    assert footage.indices == range(30)[frames]
    for positions in ([1, 2, 7], [0, 7]):
        found = torch.cat(list(footage.read(positions)))
        assert np.array_equal(found, FRAMES[frames][positions, 1:18, 3:19])


def test_a_damaged_frame_is_none_or_an_error(folder):
    (folder / "4.png").write_bytes((folder / "4.png").read_bytes()[:50])
    floats = FRAMES / 255
    floats[4, 5, 5] = np.inf
    for source in (open_clip(str(folder)), floats, iter(floats)):
        footage = Footage(source, slice(2, None), None)
        assert [frame is None for frame in footage.salvage([1, 2, 3])] == [False, True, False]
        with pytest.raises(InputError, match="frame 4 can't be decoded"):
            list(footage.read([2]))


@pytest.mark.parametrize("form", [np.asarray, iter, lambda frames: torch.from_numpy(frames)[:, None]])
def test_a_pixel_that_is_always_nan_is_filled_in(form):
    floats = FRAMES.astype(np.float32)
    floats[:, 5, 5] = floats[4, :9] = np.nan
    before, damaged = Footage(form(floats), slice(None), None).salvage([3, 4])
    assert (before.tolist(), damaged) == ([FRAMES[3].tolist()], None)
    assert np.isnan(floats[3, 5, 5])
