// The patches that a vector of neighbouring pixels reads, straight from the image.
//
// Each row of a patch is one short load, and a transposition turns those into a vector for each tap. Unlike a gather
// instruction, that is quick on every CPU, and it costs the same however rough the flow is.
#pragma once

#include "cpu/warp/lane_axis.h"

namespace turbkern::TK_ISA {

// The N numbers at each of row + offsets[0], row + offsets[N], ..., laid end to end.
template <int N, class T, int... R>
TK_INLINE Vec<T> load_runs(const T* row, const Int<T>* offsets, std::integer_sequence<int, R...>) {
  constexpr int kBytes = N * sizeof(T), kRuns = sizeof...(R);
  const auto run = [&](int i) __attribute__((always_inline)) { return row + offsets[i * N]; };
  if constexpr (kRuns == 1) {
    return load(run(0));
  } else if constexpr (kBytes <= 8) {
    using Word = std::conditional_t<kBytes == 4, float, double>;
    const auto word = [&](int i) __attribute__((always_inline)) {
      Word value;
      std::memcpy(&value, run(i), kBytes);
      return value;
    };
    return (Vec<T>)(typename VectorOf<Word, kRuns>::type){word(R)...};
  } else {
#if defined(__AVX512F__)
    const auto floats = [&](int i) __attribute__((always_inline)) { return reinterpret_cast<const float*>(run(i)); };
    if constexpr (kRuns == 2) {
      return (Vec<T>)_mm512_insertf32x8(_mm512_castps256_ps512(_mm256_loadu_ps(floats(0))), _mm256_loadu_ps(floats(1)),
                                        1);
    } else {
      __m512 v = _mm512_castps128_ps512(_mm_loadu_ps(floats(0)));
      v = _mm512_insertf32x4(v, _mm_loadu_ps(floats(1)), 1);
      v = _mm512_insertf32x4(v, _mm_loadu_ps(floats(2)), 2);
      return (Vec<T>)_mm512_insertf32x4(v, _mm_loadu_ps(floats(3)), 3);
    }
#elif defined(__AVX2__)
    return (Vec<T>)_mm256_loadu2_m128(reinterpret_cast<const float*>(run(1)), reinterpret_cast<const float*>(run(0)));
#else
    T lanes[kLanes<T>];
    (std::memcpy(lanes + R * N, run(R), kBytes), ...);
    return load(lanes);
#endif
  }
}

// An image's planes, in numbers that fit a lane.
template <class T>
struct PlaneShape {
  static constexpr Index kFar = 1 << 20;  // pixels
  Int<T> height, width, pitch;
  bool readable;  // by Patches

  PlaneShape(Index height, Index width, Index pitch)
      : height(Int<T>(height)),
        width(Int<T>(width)),
        pitch(Int<T>(pitch)),
        readable(std::min(height, width) > 5 && std::max(height, width) < kFar && height * pitch + width < INT32_MAX) {}
  explicit PlaneShape(const View& image) : PlaneShape(image.size[2], image.size[3], image.stride[2]) {}

  // Whether Patches can follow these shifts, from pixels that are no further than kFar from the origin.
  TK_INLINE bool reaches(Vec<T> dx, Vec<T> dy) const {
    return readable && !any_negative<T>(~(dx * dx + dy * dy < T(kFar) * T(kFar)));
  }
};

// Neighbouring pixels lie Z apart in the image.
template <Mode M, class T, int Z = 1>
class Patches {
 public:
  static constexpr int L = kLanes<T>, N = Kernel<M>::taps;
  using V = Vec<T>;

  LaneAxis<M, T> rows, columns;
  bool folded;  // Some pixels that no tap shows may have been read, and given a weight of 0.

  // For the pixels from (y, x) rightwards. The offsets are kept outside, so that the rest can stay in registers.
  TK_INLINE Patches(const PlaneShape<T>& shape, Padding padding, Index y, Index x, V dx, V dy, Int<T> (&offsets)[L])
      : rows(dy, IntVec<T>{}, y, 0), columns(dx, Z * lane_numbers<T>(), x, 0), pitch_(shape.pitch), offsets_(offsets) {
    folded = any_negative<T>(rows.clearance(shape.height) | columns.clearance(shape.width));
    if (__builtin_expect(folded, false)) {
      if (any_negative<T>(rows.clearance(shape.height))) rows.fold(shape.height, padding);
      if (any_negative<T>(columns.clearance(shape.width))) columns.fold(shape.width, padding);
    }
    store(offsets_, rows.first * shape.pitch + columns.first);
  }

  TK_INLINE void gather(const T* plane, V (&values)[N][N]) const {
    const T* lines[N];
    locate(plane, lines);
    TK_UNROLL
    for (int j = 0; j < N; ++j) {
      TK_UNROLL
      for (int i = 0; i < N; ++i) {
        values[i][j] = load_runs<N>(lines[i], offsets_ + j, std::make_integer_sequence<int, L / N>{});
      }
    }
    if constexpr (N > 1) {
      TK_UNROLL
      for (int i = 0; i < N; ++i) transpose<T, N>(values[i]);
    }
  }

  TK_INLINE V sample(const T* plane) const {
    V values[N][N];
    gather(plane, values);
    return interpolate(values, rows.taps.weight, columns.taps.weight);
  }

  // Where the patches are in planes of another pitch, from now on.
  TK_INLINE void move_to(Int<T> pitch) { pitch_ = pitch, store(offsets_, rows.first * pitch + columns.first); }

  // The adjoint of sample.
  TK_INLINE void spread(T* plane, V grad) const {
    using Run = typename VectorOf<T, N>::type;
    alignas(64) T terms[N][N][L];
    TK_UNROLL
    for (int i = 0; i < N; ++i) {
      V row[N];
      TK_UNROLL
      for (int j = 0; j < N; ++j) row[j] = grad * rows.taps.weight[i] * columns.taps.weight[j];
      if constexpr (N > 1) transpose<T, N>(row);
      TK_UNROLL
      for (int j = 0; j < N; ++j) store(terms[j][i], row[j]);
    }
    asm("" : "+m"(terms));
    T* lines[N];
    locate(plane, lines);
    // Neighbours' patches overlap, and a load that partly overlaps a recent store has to wait for it. So they go apart.
    for (int j = 0; j < N; ++j) {
      TK_UNROLL
      for (int lane = 0; lane < L; lane += N) {
        const Index offset = offsets_[lane + j];
        TK_UNROLL
        for (int i = 0; i < N; ++i) {
          Run sum, term;
          std::memcpy(&sum, lines[i] + offset, sizeof sum), std::memcpy(&term, terms[j][i] + lane, sizeof term);
          sum += term;
          std::memcpy(lines[i] + offset, &sum, sizeof sum);
        }
      }
    }
  }

 private:
  // The compiler must neither extract the offsets from their vector, nor work out every address before the channels.
  template <class Pointer>
  TK_INLINE void locate(Pointer plane, Pointer (&lines)[N]) const {
    asm volatile("" : "+m"(offsets_));
    TK_UNROLL
    for (int i = 0; i < N; ++i) {
      lines[i] = plane + i * pitch_;
      asm("" : "+r"(lines[i]));
    }
  }

  Index pitch_;
  Int<T> (&offsets_)[L];
};

}  // namespace turbkern::TK_ISA
