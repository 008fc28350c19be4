"""What the sharper frames show that the stack doesn't, place by place."""

from torch import Tensor

from turbulence.signal.filters import Nodes, smooth

_SPACING = 4  # pixels
_REACH = 1.2  # nodes over which a frame's sharpness is judged


def lucky_detail(brightness: Tensor, deviations: Tensor) -> Tensor:
    """How a frame that is one standard deviation sharper than usual differs from the stack: (1, H, W).

    `brightness` is the stack's (1, H, W), and `deviations` (T, 1, H, W) are the registered frames' from it.
    """
    nodes, detail = Nodes(brightness.shape[-2:], _SPACING), smooth(brightness, 0.8) - smooth(brightness, 2.5)
    sharpness = smooth(nodes.collect(deviations * detail), _REACH)
    scores = sharpness / (sharpness.square().mean(0) + 1e-24).sqrt()
    return nodes.spread(scores).mul_(deviations).mean(0)
