"""OpenCV's dense inverse search (Kroeger et al. 2016), which follows small, fast things that a pyramid loses."""

import numpy as np

_SMALLEST = 64  # pixels; OpenCV refuses or crashes on less


def inverse_search(first: np.ndarray, second: np.ndarray, finest_scale: int) -> np.ndarray:
    """For (H, W) bytes, the flow (H, W, 2) such that `second` at p + flow(p) shows what `first` does at p.

    It is found on pictures halved `finest_scale` times.
    """
    import cv2

    height, width = first.shape
    margins = (0, max(_SMALLEST - height, 0)), (0, max(_SMALLEST - width, 0))
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    solver.setFinestScale(finest_scale)
    flow = solver.calc(np.pad(first, margins, "edge"), np.pad(second, margins, "edge"), None)  # type: ignore[call-overload]
    return flow[:height, :width]
