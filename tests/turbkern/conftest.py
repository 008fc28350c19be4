import pytest

import turbkern


@pytest.fixture
def device(request):
    """Forces the back end that is this fixture's parameter, and gives the device that it runs on."""
    backend = request.param
    op = "psd_sample" if backend in ("cpu-blas", "triton") else "warp"
    if obstacle := turbkern.why_not(op, backend, "cpu"):
        pytest.skip(obstacle)
    with turbkern.use_backend(backend):
        yield "cpu"
