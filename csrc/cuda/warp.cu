// warp on the GPU: a thread for each output pixel, and a warp for 32 neighbours in a row.
#include "cuda/common.cuh"

namespace turbkern::cuda {
namespace {

template <Mode M, class T, class Stored>
__global__ void __launch_bounds__(kBlock) forward(const WarpArgs args, Index blocks) {
  for (Index block = blockIdx.x; block < blocks; block += gridDim.x) {
    const Place at(args.flow, block);
    if (at.y < args.flow.size[2] && at.x < args.flow.size[3]) {
      WarpPixel<M, T, Stored>(args, at.frame, at.y, at.x).write_output();
    }
  }
}

// Under a smooth flow, a pixel's taps are its left neighbour's moved by one. Such lanes hand their terms to the right,
// so that a row of taps needs one atomic addition rather than four. Every lane of the warp must call this.
template <Mode M, class T, class Stored>
__device__ void spread(const WarpArgs& args, const WarpPixel<M, T, Stored>& pixel, bool live) {
  const int lane = threadIdx.x % kWarp;
  const bool left_live = __shfl_up_sync(kWholeWarp, int(live), 1);
  const Index left_row = __shfl_up_sync(kWholeWarp, pixel.rows.first, 1);
  const Index left_column = __shfl_up_sync(kWholeWarp, pixel.columns.first, 1);
  const bool takes =
      lane > 0 && live && left_live && left_row == pixel.rows.first && left_column + 1 == pixel.columns.first;
  const bool hands_on = __shfl_down_sync(kWholeWarp, int(takes), 1) && lane < kWarp - 1;

  const View& to = args.d_image;
  const AtomicSum<T> d_image(to, args.d_image_scale);
  for (Index c = 0; c < to.size[1]; ++c) {
    const T grad = pixel.grad(c);
    const Index plane = pixel.image * to.stride[0] + c * to.stride[1];
    TK_UNROLL
    for (int i = 0; i < Kernel<M>::taps; ++i) {
      T handed = 0;
      TK_UNROLL
      for (int j = Kernel<M>::taps - 1; j >= 0; --j) {
        const T term = grad * pixel.rows.weight[i] * pixel.columns.weight[j] + (takes ? handed : 0);
        if (j > 0) handed = __shfl_up_sync(kWholeWarp, term, 1);
        if (live && (j == 0 || !hands_on) && pixel.reads(i, j)) {
          d_image.add(plane + pixel.rows.source[i] * to.stride[2] + pixel.columns.source[j], term);
        }
      }
    }
  }
}

template <Mode M, class T, class Stored>
__global__ void __launch_bounds__(kBlock) backward(const WarpArgs args, Index blocks) {
  for (Index block = blockIdx.x; block < blocks; block += gridDim.x) {
    const Place at(args.flow, block);
    if (at.y >= args.flow.size[2]) continue;  // a whole warp
    const bool exists = at.x < args.flow.size[3];
    const WarpPixel<M, T, Stored> pixel(args, at.frame, at.y, exists ? at.x : 0);
    if (args.d_flow && exists) pixel.write_flow_gradient();
    if (args.d_image) spread(args, pixel, exists && !pixel.nowhere);
  }
}

template <Mode M>
void run(const WarpArgs& args, const Launch& launch) {
  const Index blocks = args.flow.size[0] * Place::tiles(args.flow);
  with_dtype(args.image.dtype, [&](auto sum, auto stored) {
    using T = decltype(sum);
    using Stored = decltype(stored);
    if (args.grad) {
      start(backward<M, T, Stored>, args, blocks, launch);
    } else {
      start(forward<M, T, Stored>, args, blocks, launch);
    }
  });
}

}  // namespace

void warp(const WarpArgs& args, const Launch& launch) {
  with_mode(args.mode, [&](auto mode) { run<decltype(mode)::value>(args, launch); });
}

// Asking about any one kernel fails if the driver is too old, or if the build has no code for this GPU.
const char* obstacle(int device) {
  cudaFuncAttributes attributes;
  cudaError_t status = cudaSetDevice(device);
  if (status == cudaSuccess) status = cudaFuncGetAttributes(&attributes, forward<Mode::nearest, float, float>);
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

}  // namespace turbkern::cuda
