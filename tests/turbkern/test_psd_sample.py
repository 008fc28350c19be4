import math

import torch
from hypothesis import given
from hypothesis import strategies as st

import turbkern

from .support import assert_matches_reference, examples, on_every_backend, psd_sample_call


@on_every_backend("psd_sample")
@examples(6 if torch.cuda.is_available() else 15)  # On a GPU, each shape compiles its own kernels.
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


def test_the_reference_is_the_equation():
    call = psd_sample_call(size=(3, 6), spacing=2.5)
    amplitude, noise, fy, fx, mixing = call.tensors.values()
    cycles = torch.outer(torch.arange(3), fy)[:, None, :, None] + torch.outer(torch.arange(6), fx)[None, :, None, :]
    phase = 2 * math.pi * 2.5 * cycles
    expected = torch.einsum("lm,mab,nmab,ijab->nlij", mixing, amplitude, noise, phase.cos() + phase.sin())
    torch.testing.assert_close(call.function(turbkern.reference)(*call.tensors.values()), expected)


@on_every_backend("psd_sample")
def test_phases_keep_their_precision_far_from_the_origin(device):
    assert_matches_reference(psd_sample_call(size=(70, 3), spacing=1000).to(device, torch.float32))
