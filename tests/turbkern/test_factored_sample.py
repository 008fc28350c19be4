import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import turbkern

from .support import assert_matches_reference, examples, factored_sample_call, on_every_backend


@on_every_backend("factored_sample")
@examples(60)
@given(
    features=st.integers(1, 70),
    size=st.tuples(st.integers(1, 20), st.integers(1, 20)),
    times=st.integers(1, 5),
    points=st.lists(st.integers(1, 12), max_size=3),
    dtype=st.sampled_from([torch.float32, torch.float64]),
    wanted=st.sets(st.sampled_from(["plane", "line", "coords"]), min_size=1),
)
def test_any_shape(device, features, size, times, points, dtype, wanted):
    assert_matches_reference(factored_sample_call(features, size, times, points).to(device, dtype), wanted)


def test_the_reference_is_trilinear_sampling_of_the_whole_volume():
    call = factored_sample_call(features=2, size=(4, 5), times=3, points=(2, 3, 7))

    def by_grid_sample(plane, line, coords):
        volume = plane[:, None] * line[:, :, None, None]
        grid = 2 * coords / torch.tensor([4, 3, 2]) - 1
        out = torch.nn.functional.grid_sample(volume[None], grid[None], padding_mode="border", align_corners=True)
        return out[0].movedim(0, -1)

    torch.testing.assert_close(call.results(call.function(turbkern.reference)), call.results(by_grid_sample))


@on_every_backend("factored_sample")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_wild_and_whole_coordinates(device, dtype):
    call = factored_sample_call(points=(3, 12))
    wild = torch.tensor([torch.nan, torch.inf, -torch.inf, 3e38, -3e38, 2.0**31, -1, 0, 2, 3, 4])
    for axis in range(3):
        call.tensors["coords"][axis, :11, axis] = wild
    call = call.to(device, dtype)
    assert_matches_reference(call)
    out, *grads = call.results().values()
    assert out.isnan().sum() == 3 * 19
    assert all(grad.isfinite().all() for grad in grads)
