import pytest
import torch

from turbulence.signal.gamma import from_light, light_slope, to_light

VALUES = torch.linspace(0.001, 1.2, 200, dtype=torch.float64)


def test_it_is_near_srgb():
    srgb = torch.where(VALUES <= 0.04045, VALUES / 12.92, ((VALUES + 0.055) / 1.055) ** 2.4)
    torch.testing.assert_close(to_light(VALUES), srgb, atol=0.003, rtol=0)


@pytest.mark.parametrize("gamma", [1, 1.7, 2.4])
def test_the_inverse_and_the_slope(gamma):
    values = VALUES.clone().requires_grad_()
    light = to_light(values, gamma)
    torch.testing.assert_close(from_light(light, gamma), values)
    torch.testing.assert_close(light_slope(VALUES, gamma), torch.autograd.grad(light.sum(), values)[0])
