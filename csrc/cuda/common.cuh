// What the CUDA kernels share: launching, element types, and sums that many threads add to.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <stdexcept>
#include <string>

#include "sampling.h"

namespace turbkern::cuda {

constexpr int kWarp = 32, kBlock = 256;
constexpr unsigned kWholeWarp = 0xffffffff;

TK_INLINE Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(std::string("turbkern: CUDA: ") + cudaGetErrorString(status));
}

// Queues a kernel on the caller's stream. Kernels stride over their `blocks`, so the grid may be smaller.
template <class Args>
void start(void (*kernel)(Args, Index), const Args& args, Index blocks, const Launch& launch) {
  if (blocks > UINT32_MAX) throw std::length_error("turbkern: CUDA: a call needs over 2**32 blocks; split the batch");
  check(cudaSetDevice(launch.device));
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(std::min<Index>(blocks, 1 << 30)));
  config.blockDim = dim3(kBlock);
  config.stream = reinterpret_cast<cudaStream_t>(launch.stream);
  check(cudaLaunchKernelEx(&config, kernel, args, blocks));
}

// A thread's pixel, when blocks take the tiles of one frame after another, and a warp takes 32 neighbours in a row.
struct Place {
  static constexpr int kRows = kBlock / kWarp;
  Index frame, y, x;

  static TK_INLINE Index tiles(const View& view) {
    return ceil_div(view.size[2], kRows) * ceil_div(view.size[3], kWarp);
  }

  __device__ Place(const View& view, Index block) {
    // Dividing 64-bit numbers would cost more than most of the kernels' own work.
    const unsigned across = (view.size[3] + kWarp - 1ull) / kWarp, down = (view.size[2] + kRows - 1ull) / kRows;
    const unsigned line = unsigned(block) / across;
    frame = line / down;
    y = Index(line % down) * kRows + threadIdx.x / kWarp;
    x = Index(unsigned(block) % across) * kWarp + threadIdx.x % kWarp;
  }
};

// Every lane must call this, and gets the same bits.
template <class T>
__device__ T sum_over_warp(T term) {
  TK_UNROLL
  for (int step = kWarp / 2; step > 0; step /= 2) term += __shfl_xor_sync(kWholeWarp, term, step);
  return term;
}

// Every thread of the block must call this, and the first gets the sum.
template <class T>
__device__ T sum_over_block(T term) {
  __shared__ T terms[kBlock];
  terms[threadIdx.x] = term;
  __syncthreads();
  T sum = 0;
  if (threadIdx.x < kWarp) {
    for (int i = threadIdx.x; i < kBlock; i += kWarp) sum += terms[i];
    sum = sum_over_warp(sum);
  }
  __syncthreads();
  return sum;
}

// Calls body(a value of the type of sums, a value of the stored type).
template <class Body>
void with_dtype(Dtype dtype, Body&& body) {
  switch (dtype) {
    case Dtype::float64:
      return body(double{}, double{});
    case Dtype::float16:
      return body(float{}, __half{});
    case Dtype::bfloat16:
      return body(float{}, __nv_bfloat16{});
    default:
      return body(float{}, float{});
  }
}

// With a scale, the terms are added as integers, whose sum doesn't depend on their order.
template <class T>
class AtomicSum {
 public:
  __device__ AtomicSum(const View& sums, const View& scale)
      : sums_(sums.data), exact_(bool(scale)), scale_(scale ? *scale.at<double>(0) : 1) {}

  __device__ void add(Index offset, T term) const {
    if (exact_) {
      atomicAdd(static_cast<unsigned long long*>(sums_) + offset,
                static_cast<unsigned long long>(__double2ll_rn(term * scale_)));
    } else {
      atomicAdd(static_cast<T*>(sums_) + offset, term);
    }
  }

 private:
  void* sums_;
  bool exact_;
  double scale_;
};

}  // namespace turbkern::cuda
