"""Whether an input's values survive being written as integers."""

import numpy as np

from turbulence.errors import InputError


def check_fits_integers(frame: np.ndarray) -> None:
    """Floats become integers with 1 as white, which would turn counts or temperatures into a blank picture."""
    if frame.dtype.kind != "f":
        return
    low, high = np.percentile(frame, [1, 99])
    if low < -0.1 or high > 1.1:  # noise and highlights may stray a little
        raise InputError(
            f"The input's values run from about {low:.4g} to {high:.4g}, and 8 or 16 bits keep only 0 to 1. "
            "Write a .tif, without --bit-depth."
        )
