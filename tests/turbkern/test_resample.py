import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from turbkern import reference

from .support import assert_matches_reference, examples, normal, on_every_backend, resample_call


@on_every_backend("resample")
@examples(40)
@given(
    leading=st.sampled_from([(), (2,), (1, 2), (2, 1, 1)]),
    image=st.tuples(st.integers(1, 40), st.integers(1, 70)),
    size=st.tuples(st.integers(1, 40), st.integers(1, 70)),
    step=st.sampled_from([1, 2, 3, 1 / 4, 1 / 3, 1.7]),
    kernel=st.sampled_from(["hat", "gaussian"]),
    width=st.sampled_from([0.3, 0.5, 1, 2.5, 30]),
    normalize=st.booleans(),
    dtype=st.sampled_from([torch.float32, torch.float64]),
)
def test_any_shape(device, leading, image, size, step, kernel, width, normalize, dtype):
    call = resample_call((*leading, *image), size, step, kernel, width, normalize=normalize)
    assert_matches_reference(call.to(device, dtype))


@on_every_backend("resample")
@pytest.mark.parametrize("step", [1 / 2, 1, 2])
def test_many_tiles(device, step):
    assert_matches_reference(
        resample_call((int(35 * step), int(290 * step)), (35, 290), step).to(device, torch.float32)
    )


def test_the_reference_is_bilinear_interpolation_and_a_gaussian_filter():
    image = normal(1, 1, 20, 23, seed=0)
    enlarged = F.interpolate(image, (58, 67), mode="bilinear", align_corners=True)
    torch.testing.assert_close(reference.resample(image, (58, 67), 1 / 3), enlarged)
    blurred, cover = (
        torch.from_numpy(ndimage.gaussian_filter(x[0, 0].numpy(), 1.3, mode="constant", radius=5))
        for x in (image, torch.ones_like(image))
    )
    torch.testing.assert_close(
        reference.resample(image[0, 0], (10, 12), 2, "gaussian", 1.3), (blurred / cover)[::2, ::2]
    )
