import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import turbkern

from .support import MODES, PADDING_MODES, assert_matches_reference, examples, on_every_backend, warp_call


@on_every_backend("warp")
@examples(100)
@given(
    flows=st.integers(1, 3),
    shared=st.booleans(),
    image=st.tuples(st.integers(1, 4), st.integers(1, 50), st.integers(1, 50)),
    size=st.tuples(st.integers(1, 50), st.integers(1, 70)),
    reach=st.sampled_from([0.3, 3, 100]),
    mode=st.sampled_from(MODES),
    padding_mode=st.sampled_from(PADDING_MODES),
    dtype=st.sampled_from([torch.float32, torch.float64]),
    wanted=st.sets(st.sampled_from(["image", "flow"]), min_size=1),
)
def test_any_shape(device, flows, shared, image, size, reach, mode, padding_mode, dtype, wanted):
    call = warp_call((1 if shared else flows, *image), flows, size, reach, mode=mode, padding_mode=padding_mode)
    assert_matches_reference(call.to(device, dtype), wanted)


@pytest.mark.parametrize("mode", ["bicubic", "bilinear", "nearest"])
@pytest.mark.parametrize("padding_mode", PADDING_MODES)
def test_the_reference_is_grid_sample(mode, padding_mode):
    call = warp_call((2, 2, 7, 9), reach=12, mode=mode, padding_mode=padding_mode)

    def by_grid_sample(image, flow):
        grid = torch.stack([(flow[:, 0] + torch.arange(19)) / 4, (flow[:, 1] + torch.arange(6)[:, None]) / 3], -1)
        return torch.nn.functional.grid_sample(image, grid - 1, mode, padding_mode, align_corners=True)

    torch.testing.assert_close(call.results(call.function(turbkern.reference)), call.results(by_grid_sample))


@on_every_backend("warp")
@pytest.mark.parametrize("mode", MODES)
def test_smooth_flows_and_whole_and_half_shifts(device, mode):
    """Neighbours share their taps here, and `nearest` has ties to break."""
    call = warp_call((1, 2, 20, 70), flows=3, size=(20, 70), reach=0.2, mode=mode)
    flow = call.tensors["flow"].cumsum(-1)
    flow[1], flow[2] = flow[1].round(), flow[2].round() + 0.5
    assert_matches_reference(call.replace(flow=flow).to(device, torch.float32))


@on_every_backend("warp")
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("padding_mode", PADDING_MODES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_wild_flows(device, mode, padding_mode, dtype):
    call = warp_call((1, 2, 12, 40), size=(12, 40), mode=mode, padding_mode=padding_mode)
    wild = torch.tensor(
        [torch.nan, torch.inf, -torch.inf, 3e38, -3e38, 2.0**31, -(2.0**31), 2.0**30 - 64, 1e12, -1e-30]
    )
    call.tensors["flow"][0, 0, 5, 10:20] = call.tensors["flow"][1, 1, 6, 10:20] = wild
    call = call.to(device, dtype)
    assert_matches_reference(call)
    out, *grads = call.results().values()
    assert out.isnan().sum() == 4 * (3 if padding_mode == "reflection" else 1)
    assert all(grad.isfinite().all() for grad in grads)


@on_every_backend("warp")
@pytest.mark.parametrize("mode", ["bicubic", "lanczos"])
@pytest.mark.parametrize("padding_mode", PADDING_MODES)
@pytest.mark.parametrize("offset", [0, -70, 2**19 - 300, 2**20 - 300, -(2**20) + 20])
def test_many_tiles_near_and_far(device, mode, padding_mode, offset):
    # CUDA's tiles are 8 high, and slow to emulate. With `border`, fewer rows' terms cancel, and shrink the bound.
    rows = 9 if turbkern.backends(device)["warp"].name == "cuda" and padding_mode != "border" else 37
    call = warp_call((1, 1, 40, 290), size=(rows, 301), mode=mode, padding_mode=padding_mode)
    dtype = torch.float64 if padding_mode == "border" else torch.float32  # A corner sums thousands of terms there.
    assert_matches_reference(call.replace(flow=call.tensors["flow"] + offset).to(device, dtype))


@on_every_backend("warp")
@pytest.mark.parametrize("mode", ["bicubic", "bilinear", "nearest"])
@pytest.mark.parametrize("padding_mode", PADDING_MODES)
def test_a_nan_at_the_edge_reaches_only_the_pixels_that_read_it(device, mode, padding_mode):
    call = warp_call((1, 1, 9, 20), size=(9, 20), reach=3, mode=mode, padding_mode=padding_mode)
    call.tensors["image"][0, 0, 3, 1] = call.tensors["image"][0, 0, 0, 10] = torch.nan
    assert_matches_reference(call.to(device, torch.float32), wanted={"image"})


@on_every_backend("warp")
def test_a_small_shift_keeps_its_precision_far_from_the_origin(device):
    stripes = (torch.arange(8192, device=device) % 2).float().expand(1, 1, 4, -1)
    flow = torch.tensor([1e-4, 0], device=device).view(1, 2, 1, 1).expand(1, 2, 1, 8192)
    assert turbkern.warp(stripes, flow, "bilinear")[0, 0, 0, 8000].item() == pytest.approx(1e-4, rel=1e-6)


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@pytest.mark.parametrize("size", [0, 1e-30, 1e30, torch.inf, torch.nan])
def test_integer_sums_cover_every_size_of_gradient(device, size):
    image, flow = warp_call().to(device, torch.float32).leaves()
    out = turbkern.warp(image, flow)
    (unit,) = torch.autograd.grad(out, image, torch.ones_like(out), retain_graph=True)
    torch.use_deterministic_algorithms(True)
    try:
        (actual,) = torch.autograd.grad(out, image, torch.full_like(out, size))
    finally:
        torch.use_deterministic_algorithms(False)
    if math.isfinite(size):
        torch.testing.assert_close(actual, unit * size, rtol=0, atol=1e-5 * size)
    else:
        assert not actual.isfinite().any()
