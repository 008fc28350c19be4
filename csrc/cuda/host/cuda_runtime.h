// Just enough of CUDA to run the kernels' own source on a CPU, for tests and sanitizers (TURBKERN_CUDA=HOST).
//
// Warps run one after another, and a warp's lanes are coroutines that meet at each shuffle. That checks indexing and
// arithmetic, and that no lane misses a shuffle. It can't show a race between warps.
#pragma once

#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <vector>

#define __global__
#define __device__
#define __launch_bounds__(threads)

struct dim3 {
  unsigned x;
  explicit dim3(unsigned x = 1) : x(x) {}
};
using cudaStream_t = void*;
enum cudaError_t { cudaSuccess, cudaErrorLaunchFailure };
struct cudaFuncAttributes {};
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  cudaStream_t stream;
};

inline thread_local dim3 threadIdx, blockIdx, gridDim;

class HostWarp {
 public:
  static constexpr int kLanes = 32;
  static inline thread_local HostWarp* current;

  explicit HostWarp(std::function<void()> kernel) : kernel_(std::move(kernel)) { current = this; }

  // Whether all lanes made the same number of shuffles.
  bool run(unsigned first_thread) {
    for (int lane = 0; lane < kLanes; ++lane) {
      getcontext(&lanes_[lane]);
      lanes_[lane].uc_stack.ss_sp = &stacks_[lane * kStackBytes];
      lanes_[lane].uc_stack.ss_size = kStackBytes;
      lanes_[lane].uc_link = &scheduler_;
      makecontext(&lanes_[lane], [] { current->kernel_(), ++current->finished_; }, 0);
    }
    for (finished_ = 0; finished_ == 0; ++round_) {
      for (unsigned lane = 0; lane < kLanes; ++lane) {
        threadIdx.x = first_thread + lane;
        swapcontext(&scheduler_, &lanes_[lane]);
      }
    }
    return finished_ == kLanes;
  }

  // A lane that names one outside the warp keeps its own value.
  template <class T>
  T shuffle(T value, int source) {
    std::uint64_t* posted = posted_[round_ % 2];
    std::memcpy(&posted[lane()], &value, sizeof value);
    swapcontext(&lanes_[lane()], &scheduler_);
    if (source >= 0 && source < kLanes) std::memcpy(&value, &posted[source], sizeof value);
    return value;
  }

  static int lane() { return threadIdx.x % kLanes; }

 private:
  static constexpr std::size_t kStackBytes = 1 << 16;
  std::function<void()> kernel_;
  std::vector<char> stacks_ = std::vector<char>(kLanes * kStackBytes);
  ucontext_t scheduler_, lanes_[kLanes];
  std::uint64_t posted_[2][kLanes];
  unsigned round_ = 0, finished_ = 0;
};

template <class T>
T __shfl_up_sync(unsigned, T value, int distance) {
  return HostWarp::current->shuffle(value, HostWarp::lane() - distance);
}

template <class T>
T __shfl_down_sync(unsigned, T value, int distance) {
  return HostWarp::current->shuffle(value, HostWarp::lane() + distance);
}

template <class T>
T __shfl_xor_sync(unsigned, T value, int bits) {
  return HostWarp::current->shuffle(value, HostWarp::lane() ^ bits);
}

template <class T>
void atomicAdd(T* sum, T term) {
  *sum += term;
}

inline long long __double2ll_rn(double value) { return std::llrint(value); }

// A small grid makes the kernels stride. Blocks run in a new order each time, as they may on a GPU.
template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...), Arguments&&... args) {
  static thread_local unsigned launches = 0;
  const unsigned first_block = ++launches;
  HostWarp warp([&] { kernel(args...); });
  gridDim.x = std::min(config->gridDim.x, 7u);
  for (unsigned block = 0; block < gridDim.x; ++block) {
    blockIdx.x = (first_block + block) % gridDim.x;
    for (unsigned thread = 0; thread < config->blockDim.x; thread += HostWarp::kLanes) {
      if (!warp.run(thread)) return cudaErrorLaunchFailure;
    }
  }
  return cudaSuccess;
}

template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, Kernel*) {
  return cudaSuccess;
}

inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t) { return "some lanes of a warp missed a shuffle"; }
