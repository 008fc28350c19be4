import torch
from hypothesis import given
from hypothesis import strategies as st

from turbkern import reference

from .support import assert_matches_reference, examples, on_every_backend, solve_flow_call


@on_every_backend("solve_flow")
@examples(25)
@given(
    count=st.integers(1, 3),
    size=st.tuples(st.integers(1, 20), st.integers(1, 70)),
    shared=st.booleans(),
    one_stiffness=st.booleans(),
    steps=st.sampled_from([1, 2, 8]),
    dtype=st.sampled_from([torch.float32, torch.float64]),
)
def test_any_shape(device, count, size, shared, one_stiffness, steps, dtype):
    call = solve_flow_call(count, size, 1 if shared else count, () if one_stiffness else (count,), steps)
    assert_matches_reference(call.to(device, dtype), wanted=())


@on_every_backend("solve_flow")
def test_a_blank_frame_stays_put_and_a_faint_one_moves_as_a_bright_one(device):
    call = solve_flow_call().to(device, torch.float32)
    call.tensors["pull"][0], call.tensors["flow"][0] = 0, 7
    faint = call.replace(**{name: 2**-70 * call.tensors[name] for name in ("curvature", "pull", "stiffness")})
    assert not faint()[0].any()
    torch.testing.assert_close(faint(), call())


def test_the_reference_reaches_the_minimum():
    curvature, pull, flow, stiffness = solve_flow_call(size=(3, 4), stiffnesses=()).tensors.values()
    step = reference.solve_flow(curvature, pull, flow, stiffness, steps=24).requires_grad_()
    fit = (curvature[:, :2] * step**2).sum() / 2 + (curvature[:, 2] * step.prod(1)).sum() - (pull * step).sum()
    bends = sum((flow + step).diff(dim=axis).square().sum() for axis in (2, 3)) / 2
    torch.testing.assert_close(torch.autograd.grad(fit + stiffness * bends, step)[0], torch.zeros_like(step))
