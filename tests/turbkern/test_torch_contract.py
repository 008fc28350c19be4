"""Every op behaves like one of torch's own."""

import pytest
import torch
from torch.utils._pytree import tree_map

import turbkern
from turbkern import _native

from .support import (
    NO_NATIVE_GRADIENT,
    OPS,
    assert_matches_reference,
    basis_conv_adjoint_call,
    basis_conv_call,
    factored_sample_call,
    flow_equations_call,
    on_every_op_and_backend,
    psd_sample_call,
    psf_conv_adjoint_call,
    psf_conv_call,
    resample_call,
    small_call,
    solve_flow_call,
    splat_call,
    threads,
    warp_call,
    warp_sum_call,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*the kernels have no derivative:turbkern.FallbackWarning")
every_op = pytest.mark.parametrize("op", OPS)
every_device = pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
TINY = {
    "basis_conv_adjoint": basis_conv_adjoint_call((1, 1, 3, 3), functions=2, spacing=2),
    "psf_conv": psf_conv_call((1, 1, 2, 3), spacing=2),
    "psf_conv_adjoint": psf_conv_adjoint_call((1, 1, 2, 3), spacing=2),
    "splat": splat_call((1, 2, 2, 3), (5, 5)),
    "basis_conv": basis_conv_call((1, 2, 4, 5), functions=2, spacing=2),
    "warp": warp_call((1, 2, 5, 5), size=(2, 3)),
    "factored_sample": factored_sample_call(features=2, size=(2, 3), points=(4,)),
    "psd_sample": psd_sample_call(frames=1, modes=2, band=(2, 3), size=(2, 3)),
    "resample": resample_call((1, 4, 5), (2, 3)),
    "warp_sum": warp_sum_call((2, 1, 3, 3), spacing=2, reach=0.7),
    "flow_equations": flow_equations_call(1, (3, 3), spacing=2, reach=0.7),
    "solve_flow": solve_flow_call(1, (2, 2), curvatures=1, steps=2),
}
OPTIONS = {
    **dict.fromkeys(["basis_conv_adjoint", "psf_conv", "psf_conv_adjoint"], (4, False, "border")),
    "splat": ((7, 9), "catmull_rom", "zeros"),
    "basis_conv": (4, True, "border"),
    "warp": ("catmull_rom", "zeros"),
    "factored_sample": (),
    "psd_sample": ((3, 6), 2.5),
    "resample": ((5, 11), 2.0, "hat", 1.5, True),
    "warp_sum": (4, 1.0, 0.1),
    "flow_equations": (4, 1.0, 0.1),
    "solve_flow": (2,),
}


REORDERED = {"rtol": 1e-4, "atol": 1e-4}  # A GPU adds float32 terms in no fixed order.


@every_op
@every_device
@pytest.mark.parametrize("backend", [None, "reference"])
def test_opcheck(op, where, backend):
    with turbkern.use_backend(backend):
        leaves = small_call(op).to(where, torch.float32).leaves()
        torch.library.opcheck(getattr(torch.ops.turbkern, op), (*leaves, *OPTIONS[op]), **REORDERED)


@pytest.mark.parametrize("op", [op for op in OPS if op not in NO_NATIVE_GRADIENT])
@every_device
def test_opcheck_of_the_backward_op(op, where):
    call = small_call(op).to(where, torch.float32)
    needs = [i != 1 for i in range(len(call.tensors))]
    args = call(), *call.tensors.values(), *OPTIONS[op], needs
    torch.library.opcheck(getattr(torch.ops.turbkern, f"{op}_backward"), args, **REORDERED)


@every_op
@every_device
def test_first_and_second_derivatives(op, where):
    call = TINY[op].to(where)
    assert torch.autograd.gradcheck(call.function(), call.leaves(), nondet_tol=1e-12)
    with pytest.warns(turbkern.FallbackWarning, match="second derivative"):
        assert torch.autograd.gradgradcheck(call.function(), call.leaves(), fast_mode=True, nondet_tol=1e-12)


@every_op
def test_forward_mode_derivatives_agree_with_reverse_mode(op):
    function, point = TINY[op].function(), tuple(TINY[op].tensors.values())
    with pytest.warns(turbkern.FallbackWarning, match="forward-mode"):
        out, tangent = torch.func.jvp(function, point, point)
    _, grads = torch.autograd.functional.vjp(function, point, out)
    torch.testing.assert_close((out * tangent).sum(), sum((g * x).sum() for g, x in zip(grads, point, strict=True)))


@every_op
def test_torch_func_takes_gradients_of_a_batch(op):
    """With each tensor mapped in turn, and with all of them."""
    call = TINY[op]
    point, everything = tuple(call.tensors.values()), tuple(range(len(call.tensors)))

    def gradients(module):
        return torch.func.grad_and_value(lambda *x: call.function(module)(*x).sin().sum(), everything)

    for mapped in *[(i,) for i in everything], everything:
        dims = tuple(-1 if i in mapped else None for i in everything)
        batch = [torch.stack([x, 0.5 * x], -1) if i in mapped else x for i, x in enumerate(point)]
        actual = torch.func.vmap(gradients(turbkern), dims)(*batch)
        items = [[0.5**n * x if i in mapped else x for i, x in enumerate(point)] for n in range(2)]
        expected = [gradients(turbkern.reference)(*item) for item in items]
        torch.testing.assert_close(actual, tree_map(lambda *each: torch.stack(each), *expected))


@pytest.mark.parametrize("op", ["basis_conv", "warp"])
@pytest.mark.parametrize("outer", [torch.func.jacrev, torch.func.jacfwd])
def test_torch_func_takes_a_hessian(op, outer):
    call = TINY[op]
    first, second, *rest = call.tensors.values()

    def hessian(module):
        return outer(torch.func.grad(lambda x: call.function(module)(first, x, *rest).sin().sum()))(second)

    with pytest.warns(turbkern.FallbackWarning):
        torch.testing.assert_close(hessian(turbkern), hessian(turbkern.reference))


def test_vmap_lays_a_batch_along_the_frames(monkeypatch):
    calls, run = [], _native.call
    monkeypatch.setattr(
        _native, "call", lambda *args, **tensors: (calls.append(tensors["flow"]), run(*args, **tensors))
    )
    image, flow = warp_call().tensors.values()
    torch.func.vmap(torch.func.grad(lambda flow: turbkern.warp(image, flow).sum()))(flow.expand(5, *flow.shape))
    assert [len(flow) for flow in calls] == [10, 10]


@every_op
@every_device
def test_compiles_to_one_graph_for_all_sizes(op, where):
    larger = {
        "basis_conv_adjoint": basis_conv_adjoint_call((5, 2, 14, 19)),
        "psf_conv": psf_conv_call((5, 2, 14, 19)),
        "psf_conv_adjoint": psf_conv_adjoint_call((5, 2, 14, 19)),
        "splat": splat_call((3, 2, 10, 23)),
        "basis_conv": basis_conv_call((5, 2, 14, 19)),
        "warp": warp_call((1, 2, 12, 13), size=(10, 23)),
        "factored_sample": factored_sample_call(points=(3, 11)),
        "psd_sample": psd_sample_call(band=(7, 8)),
        "resample": resample_call((3, 2, 10, 22)),
        "warp_sum": warp_sum_call((3, 2, 14, 27)),
        "flow_equations": flow_equations_call(3, (14, 27)),
        "solve_flow": solve_flow_call(3, (6, 7), curvatures=3),
    }
    smaller = globals()[f"{op}_call"]((6, 2, 13, 25)) if "conv" in op else small_call(op)
    torch.compiler.reset()
    compiled = torch.compile(smaller.function(), fullgraph=True, dynamic=True, backend="aot_eager")
    for call, stance in (smaller.to(where), "default"), (larger[op].to(where), "fail_on_recompile"):
        with torch.fx.experimental._config.patch(use_duck_shape=False), torch.compiler.set_stance(stance):
            torch.testing.assert_close(call.results(compiled), call.results())


@every_device
def test_compiles_with_inductor(where):
    calls = [small_call(op).to(where, torch.float32) for op in OPS]

    def everything(*groups):
        return [call.function()(*tensors) for call, tensors in zip(calls, groups, strict=True)]

    def results(function):
        groups = [call.leaves() for call in calls]
        outs = function(*groups)
        return outs, torch.autograd.grad(outs, [leaf for group in groups for leaf in group], [x.detach() for x in outs])

    torch.testing.assert_close(results(torch.compile(everything, fullgraph=True)), results(everything), **REORDERED)


@every_op
@every_device
def test_autocast_computes_in_float32(op, where):
    call = small_call(op).to(where, torch.float32)
    name, first = next(iter(call.tensors.items()))
    with torch.autocast(where, torch.bfloat16):
        actual = call.replace(**{name: first.bfloat16()}).results()
    expected = call.replace(**{name: first.bfloat16().float()}).results()
    torch.testing.assert_close(actual.pop(name), expected.pop(name).bfloat16())
    torch.testing.assert_close(actual, expected, **REORDERED)


@pytest.mark.filterwarnings("ignore::turbkern.FallbackWarning")
def test_autocast_leaves_higher_derivatives_in_float32():
    generator = torch.Generator().manual_seed(0)
    amplitude, noise, frequency = (torch.rand(*shape, generator=generator) for shape in ((2, 5, 5), (1, 2, 5, 5), (5,)))

    def energy(amplitude):
        return turbkern.psd_sample(amplitude, noise, frequency, frequency, (4, 4)).square().sum()

    def derivatives():
        return torch.func.jvp(energy, (amplitude,), (amplitude,)), torch.autograd.functional.hessian(energy, amplitude)

    with torch.autocast("cpu"):
        actual = derivatives()
    torch.testing.assert_close(actual, derivatives())


@on_every_op_and_backend(reference=True)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_types(op, device, dtype):
    assert_matches_reference(TINY[op].to(device, dtype))


def sliced(tensor):
    return torch.stack([tensor, tensor + 1], -1)[..., 0]


def reversed_axes(tensor):
    order = list(range(tensor.ndim))[::-1]
    return tensor.permute(order).contiguous().permute(order)


def channels_last(tensor):
    return tensor.movedim(-3, -1).contiguous().movedim(-1, -3) if tensor.ndim > 2 else tensor


def cropped(tensor):
    return torch.nn.functional.pad(tensor, (1, 2), value=torch.nan)[..., 1:-2]


def broadcast(tensor):
    return tensor[..., :1].expand_as(tensor)


@on_every_op_and_backend()
@pytest.mark.parametrize("layout", [sliced, reversed_axes, channels_last, cropped, broadcast])
def test_any_layout_of_inputs_and_gradient(op, device, layout):
    call = small_call(op).to(device, torch.float32)
    call = call.replace(**{name: layout(tensor) for name, tensor in call.tensors.items()})

    def gradients(arrange):
        leaves = [arrange(tensor).detach().requires_grad_() for tensor in call.tensors.values()]
        out = call.function()(*leaves)
        assert out.is_contiguous()
        return out, torch.autograd.grad(out, leaves, arrange(layout(out.detach())))

    torch.testing.assert_close(gradients(lambda tensor: tensor), gradients(torch.Tensor.contiguous), **REORDERED)


@pytest.mark.parametrize(
    "call",
    [
        basis_conv_call((0, 2, 5, 5)),
        basis_conv_call((1, 0, 5, 5)),
        basis_conv_call((1, 2, 0, 5), spacing=1),
        basis_conv_call(functions=0),
        basis_conv_adjoint_call((0, 2, 5, 5)),
        psf_conv_call((1, 0, 5, 5)),
        splat_call((2, 2, 0, 3)),
        warp_call(flows=0),
        warp_call((1, 0, 4, 4)),
        warp_call(size=(0, 3)),
        factored_sample_call(points=(2, 0)),
        factored_sample_call(features=0),
        psd_sample_call(frames=0),
        psd_sample_call(band=(0, 3)),
        psd_sample_call(size=(4, 0)),
        resample_call((0, 5, 5)),
        resample_call((2, 0, 5)),
        resample_call(size=(3, 0)),
        warp_sum_call((0, 2, 5, 5)),
        flow_equations_call(0),
        solve_flow_call(0, curvatures=1),
    ],
    ids=lambda call: call.op,
)
def test_empty_tensors(call):
    assert_matches_reference(call)


@on_every_op_and_backend()
def test_one_pixel(op, device):
    calls = {
        "basis_conv_adjoint": basis_conv_adjoint_call((1, 1, 1, 1), functions=1, taps=5),
        "psf_conv": psf_conv_call((1, 1, 1, 1)),
        "psf_conv_adjoint": psf_conv_adjoint_call((1, 1, 1, 1)),
        "splat": splat_call((1, 1, 1, 1), (1, 1)),
        "basis_conv": basis_conv_call((1, 1, 1, 1), functions=1, taps=5),
        "warp": warp_call((1, 1, 1, 1), flows=1, size=(1, 1)),
        "factored_sample": factored_sample_call(1, (1, 1), 1, ()),
        "psd_sample": psd_sample_call(1, 1, (1, 1), 1, (1, 1)),
        "resample": resample_call((1, 1), (1, 1)),
        "warp_sum": warp_sum_call((1, 1, 1, 1), reach=0.3),
        "flow_equations": flow_equations_call(1, (1, 1), reach=0.3),
        "solve_flow": solve_flow_call(1, (1, 1), curvatures=1, steps=1),
    }
    assert_matches_reference(calls[op].to(device))


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)  # This also fills new tensors with NaN.
    yield
    torch.use_deterministic_algorithms(False)


CROWDED = {  # many tiles or threads add to the same elements
    "basis_conv_adjoint": basis_conv_adjoint_call((1, 1, 150, 140), spacing=8),
    "psf_conv": psf_conv_call((1, 1, 150, 140), spacing=8),
    "psf_conv_adjoint": psf_conv_adjoint_call((1, 1, 150, 140), spacing=8),
    "splat": splat_call((1, 1, 70, 64), (60, 50), reach=6),
    "basis_conv": basis_conv_call((2, 2, 150, 140), functions=9, taps=21, spacing=8),
    "warp": warp_call((1, 2, 60, 50), flows=3, size=(64, 70), reach=6),
    "factored_sample": factored_sample_call(features=33, size=(6, 5), points=(3000,)),
    "psd_sample": psd_sample_call(band=(40, 40)),
    "resample": resample_call((2, 100, 90), (50, 45)),
    "warp_sum": warp_sum_call((3, 1, 70, 30)),
    "flow_equations": flow_equations_call(2, (70, 30)),
    "solve_flow": solve_flow_call(2, (40, 30), steps=2),
}


@on_every_op_and_backend(reference=True)
def test_deterministic_results_repeat_bit_for_bit(op, device, deterministic):
    backend = turbkern.backends(device)[op]
    call = (small_call(op) if (device, backend.name) == ("cpu", "triton") else CROWDED[op]).to(device, torch.float32)
    assert_matches_reference(call)
    with threads(3 if backend.native else torch.get_num_threads()):
        torch.testing.assert_close(call.results(), call.results(), rtol=0, atol=0)


@every_op
@pytest.mark.parametrize("count", [1, 2, 7])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_any_thread_count(op, count, dtype):
    assert_matches_reference(CROWDED[op].to(dtype=dtype), setting=threads(count))


def test_kernels_get_torchs_thread_count():
    def work(count):
        with threads(count):
            return _native.kernels("cpu-baseline").burn_flops(1, _native.launch(torch.device("cpu")))

    assert work(3) == 3 * work(1)


@every_op
def test_every_threads_floating_point_mode_is_kept(op):
    with threads(3):
        CROWDED[op].results()
        denormals = torch.full((1 << 20,), 1e-30) * 1e-10  # each thread makes a part
    assert denormals.view(torch.int32).all()


@pytest.mark.gpu
@every_op
def test_cuda_graph_replays_on_new_values(op):
    """Capture fails on a launch outside the current stream, and on any synchronisation."""
    call = small_call(op).to("cuda", torch.float32)
    leaves = call.leaves()

    def step():
        out = call.function()(*leaves)
        return out.detach(), torch.autograd.grad(out, leaves, out.detach())

    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = step()
    leaves[0].detach().mul_(2)
    graph.replay()
    torch.testing.assert_close(captured, step(), **REORDERED)


@pytest.mark.gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@every_op
def test_tensors_on_a_gpu_that_is_not_current(op):
    assert_matches_reference(small_call(op).to("cuda:1", torch.float32))
    assert torch.cuda.current_device() == 0


@pytest.mark.gpu
@every_op
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_gpu_at_full_size(op, dtype):
    """A missing kernel fails here rather than passing on the reference."""
    assert turbkern.backends("cuda")[op].native, turbkern.backends("cuda")[op].reason
    assert_matches_reference(CROWDED[op].to("cuda", dtype))
