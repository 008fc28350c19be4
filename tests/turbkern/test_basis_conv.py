import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import turbkern
from turbkern._backends import CPU_KERNELS

from .support import PADDING_MODES, assert_matches_reference, basis_conv_call, examples, threads

on_the_cpu = pytest.mark.parametrize("device", CPU_KERNELS, indirect=True)
WANTED = st.sets(st.sampled_from(["image", "weights", "basis"]), min_size=1)


@pytest.fixture(params=[True, False], ids=["per_node", "per_function"])
def route(request, monkeypatch):
    monkeypatch.setattr("turbkern._convolution._mixes_per_node", lambda form: request.param)
    monkeypatch.setattr("turbkern._padded_conv.routes._mixes_per_node", lambda form: request.param)


@pytest.mark.parametrize("device", [*CPU_KERNELS, "cuda"], indirect=True)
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


@pytest.mark.parametrize("device", ["triton"], indirect=True)
@pytest.mark.parametrize(
    ("shape", "functions", "taps", "spacing", "scatter", "padding_mode", "dtype"),
    [
        ((2, 3, 5, 7), 2, 3, 3, False, "reflection", torch.float32),
        ((2, 1, 4, 6), 3, 3, 2, True, "reflection", torch.float64),
        ((1, 2, 3, 35), 2, 3, 8, True, "border", torch.float32),
        ((1, 1, 35, 2), 2, 3, 5, False, "border", torch.float64),
        ((1, 4, 3, 4), 2, 3, 1, True, "zeros", torch.float32),
        ((1, 1, 1, 3), 34, 1, 2, False, "zeros", torch.float32),
        ((1, 1, 2, 3), 1, 7, 1, True, "reflection", torch.float32),
        ((1, 1, 2, 1), 1, 17, 4, False, "reflection", torch.float32),
    ],
)
def test_shapes_small_enough_to_interpret(device, route, shape, functions, taps, spacing, scatter, padding_mode, dtype):
    call = basis_conv_call(shape, functions, taps, spacing, scatter=scatter, padding_mode=padding_mode)
    assert_matches_reference(call.to(device, dtype))


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@pytest.mark.parametrize("scatter", [False, True])
def test_functions_a_few_at_a_time(device, scatter, monkeypatch):
    monkeypatch.setattr("turbkern._padded_conv.by_fft.CHUNK_VALUES", 2 * 4 * 24 * 24)
    assert_matches_reference(basis_conv_call(functions=5, taps=7, spacing=1, scatter=scatter).to(device))


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda", "triton"], indirect=True)
@pytest.mark.parametrize("scatter", [False, True])
@pytest.mark.parametrize(("functions", "taps", "spacing"), [(100, 33, 16), (130, 9, 1), (40, 21, 3)])
def test_many_tiles_on_a_gpu(device, route, scatter, functions, taps, spacing):
    call = basis_conv_call((2, 3, 101, 83), functions, taps, spacing, scatter=scatter)
    assert_matches_reference(call.to(device, torch.float32))


@pytest.mark.parametrize("scatter", [False, True])
@pytest.mark.parametrize(
    ("ours", "torchs"), [("reflection", "reflect"), ("border", "replicate"), ("zeros", "constant")]
)
def test_the_reference_is_the_equation(scatter, ours, torchs):
    call = basis_conv_call((2, 2, 9, 11), taps=5, spacing=4, scatter=scatter, padding_mode=ours)

    def by_conv2d(image, weights, basis):
        def convolve(planes, kernel):
            return F.conv2d(F.pad(planes, (2,) * 4, torchs), kernel.flip(0, 1).expand(2, 1, 5, 5), groups=2)

        dense = F.interpolate(weights, (9, 13), mode="bilinear", align_corners=True)[..., :11].split(1, 1)
        pairs = zip(dense, basis, strict=True)
        return sum(convolve(w * image, b) if scatter else w * convolve(image, b) for w, b in pairs)

    torch.testing.assert_close(call.results(call.function(turbkern.reference)), call.results(by_conv2d))


@pytest.mark.parametrize("scatter", [False, True])
def test_the_cpu_gives_the_same_bits_on_any_number_of_threads(route, scatter):
    call = basis_conv_call((2, 2, 150, 300), taps=21, spacing=4, scatter=scatter).to(dtype=torch.float32)
    results = [threads(count)(call.results)() for count in (1, 5)]
    torch.testing.assert_close(*results, rtol=0, atol=0)
