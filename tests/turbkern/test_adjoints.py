"""Adjoints, PSFs given outright, a basis for each channel, and batches of one."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from turbkern import reference
from turbkern._backends import CPU_KERNELS

from .support import (
    MODES,
    PADDING_MODES,
    assert_matches_reference,
    basis_conv_call,
    examples,
    normal,
    on_every_backend,
    psf_conv_call,
    small_call,
    splat_call,
    warp_call,
)

ADJOINTS = {"basis_conv": "basis_conv_adjoint", "psf_conv": "psf_conv_adjoint", "warp": "splat"}


def blur_call(op, shape, taps, spacing, per_channel, **options):
    if op.startswith("psf"):
        return replace(psf_conv_call(shape, taps, spacing, per_channel, **options), op=op)
    call = replace(basis_conv_call(shape, 3, taps, spacing, **options), op=op)
    return call.replace(basis=normal(shape[1], 3, taps, taps, seed=2) / taps) if per_channel else call


@pytest.mark.parametrize("padding_mode", PADDING_MODES)
@pytest.mark.parametrize(
    "call",
    [
        *(
            blur_call(op, (2, 2, 4, 19), 11, 4, True, scatter=s)
            for op in ("basis_conv", "psf_conv")
            for s in (False, True)
        ),
        *(warp_call((2, 2, 7, 9), reach=9, mode=mode) for mode in MODES),
    ],
    ids=lambda call: call.op,
)
def test_each_is_the_transpose(call, padding_mode):
    call = replace(call, options=call.options | {"padding_mode": padding_mode})
    x, out = call.tensors["image"], call()
    y, size = normal(*out.shape, seed=5), {"size": x.shape[2:]} if call.op == "warp" else {}
    back = replace(call, op=ADJOINTS[call.op], options=call.options | size).replace(image=y)()
    torch.testing.assert_close((out * y).sum(), (x * back).sum())


@pytest.mark.parametrize("device", [*CPU_KERNELS, "cuda"], indirect=True)
@examples(60)
@given(
    op=st.sampled_from(["basis_conv", "basis_conv_adjoint", "psf_conv", "psf_conv_adjoint"]),
    shape=st.tuples(st.integers(1, 2), st.integers(1, 3), st.integers(1, 40), st.integers(1, 40)),
    taps=st.sampled_from([1, 3, 5]),
    spacing=st.sampled_from([1, 3, 16]),
    per_channel=st.booleans(),
    scatter=st.booleans(),
    padding_mode=st.sampled_from(PADDING_MODES),
    dtype=st.sampled_from([torch.float32, torch.float64]),
    data=st.data(),
)
def test_blurs_of_any_shape(device, op, shape, taps, spacing, per_channel, scatter, padding_mode, dtype, data):
    call = blur_call(op, shape, taps, spacing, per_channel, scatter=scatter, padding_mode=padding_mode)
    assert_matches_reference(
        call.to(device, dtype), data.draw(st.sets(st.sampled_from(list(call.tensors)), min_size=1))
    )


@pytest.mark.parametrize("device", ["triton"], indirect=True)
@pytest.mark.parametrize(
    ("op", "scatter"), [("basis_conv_adjoint", False), ("psf_conv", True), ("psf_conv_adjoint", False)]
)
def test_blurs_small_enough_to_interpret(device, op, scatter):
    assert_matches_reference(blur_call(op, (1, 2, 3, 4), 3, 2, True, scatter=scatter).to(device, torch.float32))


@on_every_backend("splat")
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("padding_mode", ["reflection", "zeros"])
def test_splat_passes_over_flows_that_point_nowhere(device, mode, padding_mode):
    call = splat_call(reach=4, mode=mode, padding_mode=padding_mode)
    call.tensors["flow"][0, 0, 2, 3:5] = torch.tensor([torch.nan, torch.inf])
    assert_matches_reference(call.to(device, torch.float32))
    assert all(result.isfinite().all() for result in call.to(device).results().values())


@pytest.mark.parametrize("scatter", [False, True])
def test_the_reference_of_psfs_is_that_of_the_basis_that_mixes_them(scatter):
    image, weights, basis = blur_call("basis_conv", (2, 2, 9, 11), 5, 4, True).tensors.values()
    psfs = torch.einsum("nkij,ckuv->ncijuv", weights, basis)
    expected = torch.cat([reference.basis_conv(image[:, [c]], weights, basis[c], 4, scatter) for c in range(2)], 1)
    torch.testing.assert_close(reference.psf_conv(image, psfs, 4, scatter), expected)
    torch.testing.assert_close(reference.basis_conv(image, weights, basis, 4, scatter), expected)


@pytest.mark.parametrize("op", [*ADJOINTS, *ADJOINTS.values()])
@pytest.mark.parametrize("which", [0, 1])
def test_a_batch_of_one_is_broadcast(op, which):
    call = warp_call((2, 2, 7, 9)) if op == "warp" else small_call(op)
    name, tensor = list(call.tensors.items())[which]
    shared = call.replace(**{name: tensor[:1]})
    assert_matches_reference(shared)
    torch.testing.assert_close(shared(), call.replace(**{name: tensor[[0, 0]]})())
