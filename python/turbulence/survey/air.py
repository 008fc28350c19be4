"""The blur estimator reads the air from how the frames move and differ. Nothing else must count."""

from torch import Tensor

from turbulence.fitting.outliers import stacking_weight

_AIR_AT_MOST, _AIR_USUALLY = 2.5, 1.2  # how far the air moves a whole tile, relative to how far it bends it


def air_deviations(deviations: Tensor, trust: Tensor | None) -> Tensor:
    """(T, C, H, W) deviations' brightness, with what was hidden from a frame taken from others. Holes would pass for
    frames that agree exactly."""
    filled = own = deviations[:, :1]
    if trust is not None:
        missing = hidden = 1 - stacking_weight(trust, own.shape[-2:])
        for lag in (len(own) // 2, len(own) // 4, -len(own) // 4, 1):
            filled, missing = filled + missing * own.roll(lag, 0), missing * hidden.roll(lag, 0)
    return filled


def air_flow(flow: Tensor) -> Tensor:
    """(T, 2, h, w) flows about their mean, with no more motion of whole frames than turbulence would cause."""
    flow = flow - flow.mean(0)
    whole = flow.mean((2, 3), keepdim=True)
    bend, motion = ((part.square().mean() + 1e-12).sqrt() for part in (flow - whole, whole))
    shaken = (motion / bend / _AIR_AT_MOST - 1).clamp(0, 0.5) * 2
    return flow - whole * shaken * (1 - _AIR_USUALLY * bend / motion)
