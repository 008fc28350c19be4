// Threads, and ways to add up their results in a fixed order.
#pragma once

#include <atomic>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#ifdef __SSE__
#include <xmmintrin.h>
#endif

#include "cpu/simd.h"

namespace turbkern::TK_ISA {

// Denormal numbers, which a PSF's far wings and a dying gradient are full of, slow some CPUs a hundredfold.
class FlushDenormals {
 public:
  FlushDenormals() : saved_(get()) { set(saved_ | kFlush); }
  ~FlushDenormals() { set(saved_); }

 private:
#if defined(__SSE__)
  static constexpr std::uint64_t kFlush = 0x8040;  // MXCSR: flush to zero, denormals are zero
  static std::uint64_t get() { return _mm_getcsr(); }
  static void set(std::uint64_t state) { _mm_setcsr(static_cast<unsigned>(state)); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t kFlush = 1 << 24;  // FPCR.FZ
  static std::uint64_t get() {
    std::uint64_t state;
    asm volatile("mrs %0, fpcr" : "=r"(state));
    return state;
  }
  static void set(std::uint64_t state) { asm volatile("msr fpcr, %0" : : "r"(state)); }
#else
  static constexpr std::uint64_t kFlush = 0;
  static std::uint64_t get() { return 0; }
  static void set(std::uint64_t) {}
#endif
  std::uint64_t saved_;
};

// Each thread calls make_worker() once, then its result on one task after another. Tasks start in order.
template <class MakeWorker>
void run_workers(Index tasks, int threads, MakeWorker&& make_worker) {
  std::atomic<Index> next{0};
  std::exception_ptr failure;
  std::mutex failure_lock;
  auto work = [&] {
    try {
      const FlushDenormals flush;
      auto worker = make_worker();
      for (Index task = next++; task < tasks; task = next++) worker(task);
    } catch (...) {
      const std::lock_guard lock(failure_lock);
      failure = std::current_exception();
    }
  };
  if (threads <= 1 || tasks <= 1) {
    work();
  } else {
#ifdef _OPENMP
    // Always the whole team: libgomp ends the threads that a smaller one leaves out.
    std::atomic<Index> joined{0};
#pragma omp parallel num_threads(threads)
    if (joined++ < tasks) work();
#else
    std::vector<std::thread> helpers;
    try {
      for (Index i = 1; i < std::min<Index>(threads, tasks); ++i) helpers.emplace_back(work);
    } catch (const std::system_error&) {  // The threads that did start share the tasks.
    }
    work();
    for (std::thread& helper : helpers) helper.join();
#endif
  }
  if (failure) std::rethrow_exception(failure);
}

template <class Body>
void parallel_for(Index tasks, int threads, Body&& body) {
  run_workers(tasks, threads, [&] { return body; });
}

// Lets tasks add to one result in the order of their tickets: 0, 1, 2, ... Tickets must rise with the task's number,
// and a task that holds one must not throw.
class Turnstile {
 public:
  template <class Body>
  void pass(Index ticket, Body&& body) {
    while (turn_.load(std::memory_order_acquire) != ticket) std::this_thread::yield();
    body();
    turn_.store(ticket + 1, std::memory_order_release);
  }

 private:
  alignas(64) std::atomic<Index> turn_{0};
};

}  // namespace turbkern::TK_ISA
