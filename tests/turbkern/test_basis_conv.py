import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from turbkern._backends import CPU_KERNELS

from .support import PADDING_MODES, assert_matches_reference, basis_conv_call, examples

on_the_cpu = pytest.mark.parametrize("device", CPU_KERNELS, indirect=True)
WANTED = st.sets(st.sampled_from(["image", "weights", "basis"]), min_size=1)


@pytest.fixture(params=[True, False], ids=["per_node", "per_function"])
def route(request, monkeypatch):
    monkeypatch.setattr("turbkern.ops.basis_conv._mixes_per_node", lambda form: request.param)


@on_the_cpu
@examples(60)
@given(
    shape=st.tuples(st.integers(1, 3), st.integers(1, 3), st.integers(1, 70), st.integers(1, 70)),
    functions=st.integers(1, 19),
    radius=st.integers(0, 12),
    spacing=st.sampled_from([1, 2, 3, 5, 8, 16, 33, 100]),
    scatter=st.booleans(),
    padding_mode=st.sampled_from(PADDING_MODES),
    dtype=st.sampled_from([torch.float32, torch.float64]),
    wanted=WANTED,
)
def test_any_shape(device, route, shape, functions, radius, spacing, scatter, padding_mode, dtype, wanted):
    call = basis_conv_call(shape, functions, 2 * radius + 1, spacing, scatter=scatter, padding_mode=padding_mode)
    assert_matches_reference(call.to(device, dtype), wanted)


@on_the_cpu
@pytest.mark.parametrize("scatter", [False, True])
@pytest.mark.parametrize(("taps", "spacing"), [(33, 16), (41, 8), (9, 150)])
def test_many_tiles(device, route, scatter, taps, spacing):
    call = basis_conv_call((1, 2, 301, 243), 2, taps, spacing, scatter=scatter)
    assert_matches_reference(call.to(device, torch.float32))
