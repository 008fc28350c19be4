import pytest

from turbulence.preprocess.footage import Footage
from turbulence.preprocess.frame_selection import SelectionSettings
from turbulence.preprocess.still import StillFrames


@pytest.fixture(scope="session")
def prepare():
    return lambda frames, **settings: StillFrames.of(Footage(frames, slice(None), None), SelectionSettings(**settings))
