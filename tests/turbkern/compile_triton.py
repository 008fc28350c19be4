"""Compiles every Triton kernel for sm_90 with the arguments that the ops give it, and runs none. Needs no GPU.

test_gpu_builds.py runs this in a process of its own, since Triton can either interpret or compile, not both.
"""

import json

import torch


class NoGpu:
    """As much of a driver as compiling asks for."""

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        from triton.backends.compiler import GPUTarget

        return GPUTarget("cuda", 90, 32)


def main():
    import triton

    from turbkern._triton import common

    triton.runtime.driver.set_active(NoGpu())
    uses_tensor_cores = {}

    def compile_only(kernel, programs, *args, **constants):
        compiled = kernel.warmup(*args, grid=(programs,), **constants)
        assert compiled.asm["cubin"]
        uses_tensor_cores[kernel.__name__] = uses_tensor_cores.get(kernel.__name__) or "mma" in compiled.asm["ptx"]
        assert compiled.metadata.shared <= 99 * 1024, f"{kernel.__name__} needs more shared memory than sm_86 has"

    common.launch = compile_only
    from turbkern import _convolution
    from turbkern.ops import psd_sample

    # The last of each has sizes of 1, which Triton turns into constants.
    for shape, nodes, taps, spacing, dtype in [
        ((2, 3, 65, 65), (100, 5, 5), 33, 16, torch.float32),
        ((2, 3, 65, 65), (100, 65, 65), 13, 1, torch.float32),
        ((1, 1, 1, 1), (1, 1, 1), 1, 1, torch.float64),
        ((1, 1, 1, 1), (1, 1, 1), 7, 1, torch.float64),
    ]:
        image, weights = torch.zeros(shape, dtype=dtype), torch.zeros(shape[0], *nodes, dtype=dtype)
        args = image, weights, torch.zeros(nodes[0], taps, taps, dtype=dtype), spacing, False, "reflection"
        _convolution.forward(False, "triton", *args)
        _convolution.backward(False, "triton", [True] * 3, image, *args)
    for modes, band, size, dtype in [(19, 48, 65, torch.float32), (2, 9, 9, torch.bfloat16), (1, 1, 1, torch.float64)]:
        noise, mixing = torch.zeros(2, modes, band, band, dtype=dtype), torch.zeros(modes, modes, dtype=dtype)
        args = noise[0], noise, torch.zeros(band), torch.zeros(band), mixing, (size, size), 16.0
        psd_sample._backward("triton", [True] * 5, psd_sample._forward("triton", *args).to(dtype), *args)
    print(json.dumps(uses_tensor_cores))


if __name__ == "__main__":
    main()
