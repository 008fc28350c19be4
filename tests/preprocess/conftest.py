import pytest

from turbulence.preprocess.footage import Footage
from turbulence.preprocess.frame_selection import SelectionSettings
from turbulence.preprocess.sensor import Sensor
from turbulence.preprocess.still import StillFrames


@pytest.fixture(scope="session")
def prepare():
    def prepared(frames, **settings):
        footage = Footage(frames, slice(None), None)
        return StillFrames.of(footage, Sensor.of(footage), SelectionSettings(**settings))

    return prepared
