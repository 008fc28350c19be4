// Where a vector of pixels reads along one axis, and with what weights.
#pragma once

#include "cpu/simd.h"
#include "sampling.h"

namespace turbkern::TK_ISA {

template <Mode M, class T>
struct LaneAxis {
  using V = Vec<T>;
  using I = IntVec<T>;
  static constexpr int N = Kernel<M>::taps;

  I first;
  Taps<M, T, V> taps;

  // The pixels are `pixel + lanes`, and their first taps are counted from `origin`.
  TK_INLINE LaneAxis(V shift, I lanes, Index pixel, Index origin) : taps(V{}) {
    const I whole = floor_lanes<T>(shift);
    const V t = shift - __builtin_convertvector(whole, V);
    const Int<T> odd = pixel & 1;  // All that `nearest` needs of the pixel, whose number may not fit a lane.
    first = first_tap<M, T>(lanes + odd + whole, t) + Int<T>(pixel - odd - origin);
    taps = Taps<M, T, V>(t);
  }

  // Negative in the lanes that have a tap off the axis.
  TK_INLINE I clearance(Int<T> size) const { return first | (size - N - first); }

  // Padding takes neighbouring taps to pixels that are no further apart. So this can move the patch onto the axis,
  // which must be longer than it, and hand each tap's weight to the pixel that it shows.
  TK_INLINE void fold(Int<T> size, Padding padding) {
    const I last = I{} + (size - 1);
    I source[N], start = last - (N - 1);
    if (padding == Padding::reflection) {
      const V periods = __builtin_convertvector(first, V) * (T(0.5) / T(size - 1));
      first -= floor_lanes<T>(periods + T(0.5)) * (2 * size - 2);
    }
    TK_UNROLL
    for (int i = 0; i < N; ++i) {
      const I at = first + i;
      source[i] = padding == Padding::reflection ? last - magnitude(last - magnitude(at)) : clamp(at, I{}, last);
      start = source[i] < start ? source[i] : start;
      if (padding == Padding::zeros) source[i] = source[i] == at ? at : I{} - N;
    }
    const Taps<M, T, V> unfolded = taps;
    TK_UNROLL
    for (int j = 0; j < N; ++j) {
      taps.weight[j] = taps.slope[j] = V{};
      TK_UNROLL
      for (int i = 0; i < N; ++i) {
        taps.weight[j] = source[i] == start + j ? taps.weight[j] + unfolded.weight[i] : taps.weight[j];
        taps.slope[j] = source[i] == start + j ? taps.slope[j] + unfolded.slope[i] : taps.slope[j];
      }
    }
    first = start;
  }

 private:
  static TK_INLINE I magnitude(I v) { return v < 0 ? -v : v; }
};

}  // namespace turbkern::TK_ISA
