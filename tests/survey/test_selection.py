import torch

from turbulence.fitting.filters import smooth
from turbulence.survey.selection import select_frames


def test_the_sharpest_frames_are_kept_in_their_order(scene):
    frames = [smooth(scene, sigma) for sigma in (3, 1, 2.5, 0.5, 4, 1.5)]
    footage = select_frames(iter(frames), slice(None), None, limit=3)
    assert (footage.indices, footage.count) == ([1, 3, 5], 6)
    assert torch.equal(footage.frames, torch.stack(frames[1::2]))


def test_a_source_may_reuse_its_buffer():
    def camera():
        buffer = torch.zeros(16, 16).numpy()
        for level in range(3):
            buffer[:] = level
            yield buffer

    assert select_frames(camera(), slice(None), None, limit=9).frames[:, 0, 0, 0].tolist() == [0, 1, 2]
