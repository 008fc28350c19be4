// Lanczos interpolation at the half pixels of rows and columns, and its adjoint. Lengths are whole vectors.
#pragma once

#include "cpu/simd.h"
#include "sampling.h"

namespace turbkern::TK_ISA {

template <Mode M>
constexpr int kZoom = M == Mode::lanczos ? 2 : 1;  // the grid that a mode's cubic reads, in cells per pixel

constexpr int kLead = kLobes - 1;        // pixels that a half pixel reads before the two that flank it
constexpr int kMargin = 2 * kLobes - 1;  // pixels that a line needs beyond its own length

// The value midway along 2 kLobes samples that lie `stride` apart.
template <class T>
TK_INLINE Vec<T> halfway(const T* first, Index stride) {
  Vec<T> sum{};
  TK_UNROLL
  for (int i = 0; i < kLobes; ++i) {
    sum += halfway_weight<T>(i) * (load(first + i * stride) + load(first + (kMargin - i) * stride));
  }
  return sum;
}

// Fills `length` cells, the first of which is pixel kLead of the line.
template <class T>
TK_INLINE void double_line(const T* line, T* cells, Index length) {
  constexpr int L = kLanes<T>;
  for (Index x = 0; x < length; x += 2 * L, line += L) {
    const Vec<T> whole = load(line + kLead), half = halfway(line, 1);
    store(cells + x, shuffle<T>(whole, half, Zip<false>{}));
    if (x + L < length) store(cells + x + L, shuffle<T>(whole, half, Zip<true>{}));
  }
}

// The adjoint, which overwrites the line. Both scratch lines must be zero outside the part that this writes.
template <class T>
TK_INLINE void halve_line(const T* cells, Index length, T* wholes, T* halves, T* line) {
  constexpr int L = kLanes<T>;
  for (Index x = 0; x < length; x += 2 * L) {
    const Vec<T> a = load(cells + x), b = x + L < length ? load(cells + x + L) : Vec<T>{};
    store(wholes + kLead + x / 2, shuffle<T>(a, b, Unzip<false>{}));
    store(halves + kMargin + x / 2, shuffle<T>(a, b, Unzip<true>{}));
  }
  for (Index x = 0; x < length / 2 + kMargin; x += L) store(line + x, load(wholes + x) + halfway(halves + x, 1));
}

// Fills the odd ones of `count` rows from the even ones, which go on for kLobes more each way.
template <class T>
TK_INLINE void fill_odd_rows(T* rows, Index count, Index pitch) {
  for (T* row = rows + pitch; row < rows + count * pitch; row += 2 * pitch) {
    for (Index x = 0; x < pitch; x += kLanes<T>) store(row + x, halfway(row + x - kMargin * pitch, 2 * pitch));
  }
}

// The adjoint.
template <class T>
TK_INLINE void spread_odd_rows(T* rows, Index count, Index pitch) {
  for (T* row = rows + pitch; row < rows + count * pitch; row += 2 * pitch) {
    for (Index x = 0; x < pitch; x += kLanes<T>) {
      const Vec<T> half = load(row + x);
      T* even = row + x - kMargin * pitch;
      TK_UNROLL
      for (int i = 0; i < 2 * kLobes; ++i, even += 2 * pitch) store(even, load(even) + halfway_weight<T>(i) * half);
    }
  }
}

}  // namespace turbkern::TK_ISA
