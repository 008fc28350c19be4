import torch
from hypothesis import given
from hypothesis import strategies as st

from .support import assert_matches_reference, examples, on_every_backend, psd_sample_call


@on_every_backend("psd_sample")
@examples(15)
@given(
    frames=st.integers(1, 2),
    modes=st.integers(1, 3),
    band=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    mixed=st.none() | st.integers(1, 3),
    size=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    dtype=st.sampled_from([torch.float32, torch.float64]),
)
def test_any_shape(device, frames, modes, band, mixed, size, dtype):
    assert_matches_reference(psd_sample_call(frames, modes, band, mixed, size).to(device, dtype))
