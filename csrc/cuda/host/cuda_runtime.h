// Just enough of CUDA to run the kernels' own source on a CPU, for tests and sanitizers (TURBKERN_CUDA=HOST).
//
// A block's threads are coroutines. A warp's lanes meet at each shuffle, and it runs alone until its next barrier. That
// checks indexing and arithmetic, that no thread misses a shuffle or a barrier, and that a warp doesn't read shared
// memory before a later one has written it. It can't show every race.
#pragma once

#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <vector>

#define __global__
#define __device__
#define __shared__ static thread_local
#define __launch_bounds__(...)

using std::max, std::min;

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

class HostBlock {
 public:
  static constexpr unsigned kLanes = 32;
  static inline thread_local HostBlock* current;

  HostBlock(unsigned threads, std::function<void()> kernel)
      : kernel_(std::move(kernel)), threads_(threads), stacks_(new char[threads * kStackBytes]) {
    current = this;
  }

  // Whether all threads made the same barriers, and a warp's lanes the same shuffles.
  bool run(bool backwards) {
    const unsigned count = threads_.size();
    for (unsigned i = 0; i < count; ++i) {
      ucontext_t& thread = threads_[i];
      getcontext(&thread);
      thread.uc_stack.ss_sp = &stacks_[i * kStackBytes];
      thread.uc_stack.ss_size = kStackBytes;
      thread.uc_link = &scheduler_;
      makecontext(&thread, [] { current->kernel_(), current->stop_ = Stop::end; }, 0);
    }
    for (Stop all = Stop::barrier; all == Stop::barrier;) {
      for (unsigned i = 0; i < count; i += kLanes) {
        const Stop stop = run_warp(backwards ? count - kLanes - i : i);
        if (stop == Stop::apart || (i > 0 && stop != all)) return false;
        all = stop;
      }
    }
    return true;
  }

  // A lane that names one outside the warp keeps its own value.
  template <class T>
  T shuffle(T value, int source) {
    std::uint64_t* posted = posted_[round_ % 2];
    std::memcpy(&posted[lane()], &value, sizeof value);
    wait(Stop::shuffle);
    if (source >= 0 && source < int(kLanes)) std::memcpy(&value, &posted[source], sizeof value);
    return value;
  }

  void barrier() { wait(Stop::barrier); }

  static int lane() { return threadIdx.x % kLanes; }

 private:
  enum class Stop { shuffle, barrier, end, apart };

  void wait(Stop stop) { stop_ = stop, swapcontext(&threads_[threadIdx.x], &scheduler_); }

  Stop run_warp(unsigned first_thread) {
    Stop all = Stop::shuffle;
    for (; all == Stop::shuffle; ++round_) {
      for (unsigned lane = 0; lane < kLanes; ++lane) {
        threadIdx.x = first_thread + lane;
        swapcontext(&scheduler_, &threads_[threadIdx.x]);
        if (lane > 0 && stop_ != all) return Stop::apart;
        all = stop_;
      }
    }
    return all;
  }

  static constexpr std::size_t kStackBytes = 1 << 16;
  std::function<void()> kernel_;
  std::vector<ucontext_t> threads_;
  std::unique_ptr<char[]> stacks_;
  ucontext_t scheduler_;
  std::uint64_t posted_[2][kLanes];
  unsigned round_ = 0;
  Stop stop_ = Stop::end;
};

inline void __syncthreads() { HostBlock::current->barrier(); }

template <class T>
T __shfl_up_sync(unsigned, T value, int distance) {
  return HostBlock::current->shuffle(value, HostBlock::lane() - distance);
}

template <class T>
T __shfl_down_sync(unsigned, T value, int distance) {
  return HostBlock::current->shuffle(value, HostBlock::lane() + distance);
}

template <class T>
T __shfl_xor_sync(unsigned, T value, int bits) {
  return HostBlock::current->shuffle(value, HostBlock::lane() ^ bits);
}

template <class T>
T __ldg(const T* from) {
  return *from;
}

template <class T>
void atomicAdd(T* sum, T term) {
  *sum += term;
}

inline long long __double2ll_rn(double value) { return std::llrint(value); }

// A small grid makes the kernels stride. Blocks and warps run in a new order each time, as they may on a GPU.
template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...), Arguments&&... args) {
  static thread_local unsigned launches = 0;
  const unsigned first_block = ++launches;
  HostBlock threads(config->blockDim.x, [&] { kernel(args...); });
  gridDim.x = std::min(config->gridDim.x, 7u);
  for (unsigned block = 0; block < gridDim.x; ++block) {
    blockIdx.x = (first_block + block) % gridDim.x;
    if (!threads.run((first_block + block) % 2)) return cudaErrorLaunchFailure;
  }
  return cudaSuccess;
}

template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, Kernel*) {
  return cudaSuccess;
}

inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t) { return "some threads missed a shuffle or a barrier"; }
