import torch
from hypothesis import given
from hypothesis import strategies as st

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
