"""Tensors of more than 2**31 elements. `pytest tests/turbkern -m huge` runs these; they need about 9 GiB."""

import pytest
import torch

import turbkern

from .support import basis_conv_call, factored_sample_call, psd_sample_call, warp_call

pytestmark = [
    pytest.mark.huge,
    pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]),
]


def repeated(tensor, count):
    return tensor.expand(count, *tensor.shape[1:])


def assert_repeats(out, one):
    assert out.numel() > 2**31
    for index in (0, len(out) // 2, -1):
        torch.testing.assert_close(out[index], one[0], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("functions", [1, 8], ids=["per_function", "per_node"])
def test_basis_conv(where, functions):
    call = basis_conv_call((1, 1, 1024, 1024), functions, spacing=16).to(where, torch.float32)
    many = {name: repeated(call.tensors[name], 2050) for name in ("image", "weights")}
    assert_repeats(call.replace(**many)(), call())


def test_warp(where):
    call = warp_call((1, 1, 1024, 1024), flows=1, size=(1024, 1024)).to(where, torch.float32)
    assert_repeats(call.replace(flow=repeated(call.tensors["flow"], 2050))(), call())


def test_warp_within_one_huge_plane(where):
    side = 46400
    image = torch.empty(1, 1, side, side, device=where)
    corner = image[..., -8:, -8:].normal_().clone().requires_grad_()
    flow = torch.full((1, 2, 2, 2), 3.25, device=where)
    far, near = turbkern.warp(image.requires_grad_(), flow + (side - 8)), turbkern.warp(corner, flow)
    torch.testing.assert_close(far, near)
    (far.sum() + near.sum()).backward()
    torch.testing.assert_close(image.grad[..., -8:, -8:], corner.grad)


def test_factored_sample(where):
    call = factored_sample_call(features=1024, points=(1,)).to(where, torch.float32)
    coords = repeated(call.tensors["coords"], 2**21 + 9).requires_grad_()
    out = call.replace(coords=coords)()
    assert_repeats(out, call())
    (grad,) = torch.autograd.grad(out, coords, out.detach())
    torch.testing.assert_close(grad[-1], grad[0])


def test_psd_sample(where):
    call = psd_sample_call(frames=1, modes=1, mixed=None, size=(1024, 1024)).to(where, torch.float32)
    assert_repeats(call.replace(noise=repeated(call.tensors["noise"], 2050))(), call())
