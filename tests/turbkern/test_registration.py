import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import turbkern
from turbkern import reference

from .support import assert_matches_reference, examples, flow_equations_call, on_every_backend, warp_sum_call

both_ops = pytest.mark.parametrize("op", ["warp_sum", "flow_equations"])
shapes = {
    "count": st.integers(1, 3),
    "size": st.tuples(st.integers(1, 30), st.integers(1, 70)),
    "spacing": st.sampled_from([1, 2, 3, 4, 6, 8, 16]),
    "reach": st.sampled_from([0.3, 3, 100]),
    "trusted": st.booleans(),
    "dtype": st.sampled_from([torch.float32, torch.float64]),
}


def check(call, device, dtype):
    """Between nodes that aren't a power of two apart, a long flow's rounding would be the whole error."""
    spacing, flow = call.options["spacing"], call.tensors["flow"]
    if spacing & (spacing - 1) or spacing > 4:
        call = call.replace(flow=flow / flow.abs().max().clamp(min=1))
    assert_matches_reference(call.to(device, dtype), wanted=())


def grey_call(op, size, **options):
    return warp_sum_call((1, 1, *size), **options) if op == "warp_sum" else flow_equations_call(1, size, **options)


@on_every_backend("warp_sum")
@examples(40)
@given(channels=st.sampled_from([1, 2, 3, 6]), **shapes)
def test_a_sum_of_any_shape(device, channels, count, size, spacing, reach, trusted, dtype):
    check(warp_sum_call((count, channels, *size), spacing, reach, trusted), device, dtype)


@on_every_backend("flow_equations")
@examples(40)
@given(shared=st.booleans(), **shapes)
def test_equations_of_any_shape(device, shared, count, size, spacing, reach, trusted, dtype):
    call = flow_equations_call(count, size, 1 if shared else count, spacing=spacing, reach=reach, trusted=trusted)
    check(call, device, dtype)


@on_every_backend("warp_sum")
@both_ops
@pytest.mark.parametrize(("size", "spacing"), [((54, 262), 4), ((3, 600), 1), ((130, 140), 127)])
def test_many_tiles(device, op, size, spacing):
    check(grey_call(op, size, spacing=spacing), device, torch.float64)


@on_every_backend("warp_sum")
@both_ops
@pytest.mark.parametrize("far", [2.0**19, -(2.0**31), 3e18])
def test_a_far_flow_reads_the_mirrored_frame(device, op, far):
    call = grey_call(op, (9, 21))
    assert_matches_reference(call.replace(flow=torch.full((1, 2, 3, 6), far)).to(device, torch.float32), wanted=())


@on_every_backend("warp_sum")
@both_ops
@pytest.mark.parametrize("wild", [torch.nan, torch.inf])
def test_a_flow_that_is_not_finite_spoils_only_its_neighbourhood(device, op, wild):
    call = grey_call(op, (9, 61)).to(device, torch.float32)
    before = call()
    call.tensors["flow"][0, 0, 1, 0] = wild
    after, half = call(), before.shape[-1] // 2
    assert after.isnan().any()
    torch.testing.assert_close(after[..., half:], before[..., half:])


def test_the_references_pull_is_down_the_slope_of_the_mismatch():
    """On a plane, central differences are the true slopes."""
    y, x = torch.meshgrid(torch.arange(25.0).double(), torch.arange(25.0).double(), indexing="ij")
    frame, flow = (0.3 * x - 0.7 * y)[None, None], 0.1 * torch.ones(1, 2, 7, 7).double()

    def loss(flow):
        return (
            frame + 0.5 - turbkern.warp(frame, reference.resample(flow, (25, 25), 1 / 4), "catmull_rom")
        ).square().sum() / 2

    sums, inner = reference.flow_equations(frame, frame + 0.5, flow, spacing=4), (..., slice(2, -2), slice(2, -2))
    gradient, after_a_step = (
        torch.autograd.functional.jacobian(loss, at) for at in (flow, flow + torch.tensor([0.5, 0]).view(2, 1, 1))
    )
    torch.testing.assert_close(sums[:, 3:5][inner], -gradient[inner])
    torch.testing.assert_close(sums[:, [0, 2]][inner], (after_a_step - gradient)[inner] / 0.5)
