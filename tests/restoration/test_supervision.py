import numpy as np
import pytest

from turbulence import InputError, restore_video
from turbulence.restoration.supervision import supervising_footage

FRAMES = np.random.default_rng(0).integers(0, 256, (3, 20, 24), dtype=np.uint8)


@pytest.mark.parametrize("wrong", [np.float32, lambda frames: frames / 127.5 - 1])
def test_floats_on_another_scale_are_refused_at_the_first_frame(wrong):
    calls = []
    for supervision in wrong(FRAMES), lambda frame: calls.append(frame) or wrong(frame):
        with pytest.raises(InputError, match=r"supervision runs from .* 1 as white"):
            restore_video(FRAMES, supervision=supervision, preset="fast")
    assert len(calls) == 1


@pytest.mark.parametrize(("source", "supervision"), [(FRAMES, FRAMES / 200 - 0.1), (FRAMES * 9.0, FRAMES * 9.0)])
def test_overshoot_and_the_scale_of_a_float_input_pass(source, supervision):
    footage, *_ = supervising_footage(supervision, source, slice(None), None)
    np.testing.assert_array_equal(next(footage.read([2]))[0], supervision[2])


@pytest.mark.parametrize("supervision", [FRAMES, np.copy])
def test_an_empty_choice_is_refused(supervision):
    with pytest.raises(InputError, match="none of the input's 0 chosen frames"):
        restore_video(FRAMES, supervision=supervision, frames=slice(5, 9))
