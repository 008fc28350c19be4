import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from turbulence.signal.colour import from_opponent, to_opponent
from turbulence.signal.filters import Nodes, conjugate_gradients
from turbulence.signal.spectra import Canvas, power_curve

CPU = torch.device("cpu")
sides = st.integers(2, 70)
quick = settings(derandomize=True, max_examples=25, deadline=None, database=None)


def noise(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


@quick
@given(sides, sides, st.integers(1, 16))
def test_nodes_interpolate_and_collect_is_the_transpose(height, width, spacing):
    nodes = Nodes((height, width), spacing)
    ramp = torch.arange(nodes.shape[1]).float().expand(nodes.shape) * spacing
    torch.testing.assert_close(nodes.spread(ramp), torch.arange(width).float().expand(height, width))
    field, picture = noise(*nodes.shape), noise(height, width, seed=1)
    assert (nodes.spread(field) * picture).sum() == pytest.approx(
        (field * nodes.collect(picture)).sum().item(), abs=1e-3
    )


def test_conjugate_gradients_solves_each_item_alone():
    factors = noise(3, 4, 4).double()
    matrices, target = factors @ factors.mT + torch.eye(4), noise(3, 4, 1, seed=1).double()
    target[1] = 0
    solution = conjugate_gradients(lambda x: matrices @ x, target, lambda x: x / 2, steps=4)
    torch.testing.assert_close(solution, torch.linalg.solve(matrices, target))


@quick
@given(sides, sides)
def test_a_canvas_continues_a_picture_without_a_jump(height, width):
    canvas = Canvas((height, width), CPU)
    ramp = torch.linspace(0, 1, width).expand(height, width)
    extended = canvas.extend(ramp)
    assert torch.equal(canvas.crop(extended), ramp)
    assert (extended - extended.roll(1, -1)).abs().max() < 1 / (width - 1) + 0.07


def test_white_noise_has_its_variance_at_every_frequency():
    curve = power_curve(3 * noise(200, 1, 64, 80))[0]
    torch.testing.assert_close(curve[2:], torch.full_like(curve[2:], 9), rtol=0.15, atol=0)


@pytest.mark.parametrize("channels", [1, 3])
def test_opponent_colours_are_a_rotation(channels):
    picture = noise(channels, 5, 6)
    torch.testing.assert_close(from_opponent(to_opponent(picture)), picture)
    torch.testing.assert_close(to_opponent(picture)[0], picture.sum(0) / channels**0.5)
