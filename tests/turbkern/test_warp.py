import torch
from hypothesis import given
from hypothesis import strategies as st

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
