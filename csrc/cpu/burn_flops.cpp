// Nothing but float32 multiply-adds: the benchmarks time this to find the machine's arithmetic ceiling.
#include "cpu/parallel.h"

namespace turbkern::TK_ISA {

// Returns the number of operations done.
double burn_flops(Index rounds, const Launch& launch) {
  constexpr int kChains = 12;  // enough to hide the latency
  parallel_for(launch.threads, launch.threads, [&](Index) {
    volatile float opaque = 0.5f;
    const Vec<float> half = Vec<float>{} + opaque;
    Vec<float> chains[kChains], total{};
    TK_UNROLL
    for (int i = 0; i < kChains; ++i) chains[i] = half * float(i);
    for (Index round = 0; round < rounds; ++round) {
      TK_UNROLL
      for (int i = 0; i < kChains; ++i) chains[i] = chains[i] * half + half;
    }
    TK_UNROLL
    for (int i = 0; i < kChains; ++i) total += chains[i];
    opaque = sum_lanes<float>(total);
  });
  return 2.0 * kChains * kLanes<float> * rounds * launch.threads;
}

}  // namespace turbkern::TK_ISA
