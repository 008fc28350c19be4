import numpy as np
import pytest

from turbulence.errors import InputError
from turbulence.media import open_clip


@pytest.fixture
def noise():
    """Makes pixels that use every bit of their dtype."""
    rng = np.random.default_rng(0)

    def make(*shape, dtype=np.uint8):
        if np.dtype(dtype).kind == "f":
            return rng.normal(300, 50, shape).astype(dtype)
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    return make


@pytest.fixture
def refusal(capfd):
    """Reads footage that must be refused, in one line and with nothing printed, and gives that line."""

    def read(*paths, frames=slice(None)):
        with pytest.raises(InputError) as error:
            list(open_clip(*paths).select(frames))
        assert capfd.readouterr() == ("", "")
        (line,) = str(error.value).splitlines()
        return line

    return read
