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

// Under a smooth flow, a pixel's taps are its left neighbour's moved by one. Such lanes hand their terms to the left,
// so that a row of taps needs one atomic addition rather than one for each. Every lane of the warp must call this.
template <Mode M, class T, class Stored>
__device__ void spread(const WarpArgs& args, const WarpPixel<M, T, Stored>& pixel, bool live) {
  constexpr int N = Kernel<M>::taps;
  const int lane = threadIdx.x % kWarp;
  const bool right_live = __shfl_down_sync(kWholeWarp, int(live), 1);
  const Index right_row = __shfl_down_sync(kWholeWarp, pixel.rows.first, 1);
  const Index right_column = __shfl_down_sync(kWholeWarp, pixel.columns.first, 1);
  const bool takes = lane < kWarp - 1 && live && right_live && right_row == pixel.rows.first &&
                     right_column == pixel.columns.first + 1;
  const bool hands_on = __shfl_up_sync(kWholeWarp, int(takes), 1) && lane > 0;

  const View& to = args.d_image;
  const AtomicSum<T> d_image(to, args.d_image_scale);
  Index columns[N];
  SourceWalk across = pixel.walk_across();
  TK_UNROLL
  for (int j = 0; j < N; ++j) {
    const Index column = across.next();
    columns[j] = live && (j == N - 1 || !hands_on) ? column : kOutside;
  }
  const SourceWalk top = pixel.walk_down();
  TK_ROLLED
  for (Index c = 0; c < to.size[1]; ++c) {
    const T grad = pixel.grad(c);
    SourceWalk down = top;
    TK_ROLLED
    for (int i = 0; i < N; ++i) {
      const Index y = down.next(), row = pixel.source * to.stride[0] + c * to.stride[1] + y * to.stride[2];
      const T share = grad * pick(pixel.rows.weight, i);
      T handed = 0;
      TK_UNROLL
      for (int j = 0; j < N; ++j) {
        const T term = share * pixel.columns.weight[j] + (takes ? handed : 0);
        if (j < N - 1) handed = __shfl_down_sync(kWholeWarp, term, 1);
        if (y != kOutside && columns[j] != kOutside) d_image.add(row + columns[j], term);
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
