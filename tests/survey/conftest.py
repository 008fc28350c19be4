import pytest

from turbulence.survey.footage import Footage
from turbulence.survey.selection import SelectionSettings
from turbulence.survey.still import Survey


@pytest.fixture(scope="session")
def survey():
    return lambda frames, **settings: Survey.of(Footage(frames, slice(None), None), SelectionSettings(**settings))
