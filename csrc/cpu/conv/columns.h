// The inner loops: convolution down one column of spectra, which is where nearly all the arithmetic is.
//
// They are the three derivatives of  sum over rows y and taps u of  conj(psf_y[u] centre[y]) surround[y + u].
// With Blend, the PSF moves linearly from row to row. It is then advanced by additions, which cost no multiplier.
#pragma once

#include "cpu/conv/fft.h"

namespace turbkern::TK_ISA {

// Rows that lie between the same two nodes: row `first + i` is `fraction + i * step` of the way from one to the other.
template <class T>
struct Run {
  Index first, count;
  Index before = 0, after = 0;  // nodes
  T fraction = 0, step = 0;
};

template <bool Conjugate, class T>
TK_INLINE void add_product(Complex<T>& sum, const Complex<T>& a, const Complex<T>& b) {
  sum.re += a.re * b.re;
  sum.im += a.re * b.im;
  if constexpr (Conjugate) {
    sum.re += a.im * b.im;
    sum.im -= a.im * b.re;
  } else {
    sum.re -= a.im * b.im;
    sum.im += a.im * b.re;
  }
}

// One tap of the PSF as it moves down a run.
template <class T, bool Blend>
struct MovingTap {
  Complex<T> value, change;

  MovingTap() = default;
  TK_INLINE MovingTap(const Complex<T>& before, const Complex<T>& after, T fraction, T step) {
    const Complex<T> gap = after - before;
    value = Blend ? before + gap * fraction : Complex<T>{before.re, before.im};
    change = gap * step;
  }
  TK_INLINE void advance() {
    if constexpr (Blend) value = value + change;
  }
};

// Sets the run's rows of d_centre. `psfs` is (nodes, taps).
template <bool Blend, class T>
void gather_rows(const Run<T> run, const Complex<T>* psfs, Index taps, const Complex<T>* surround,
                 Complex<T>* d_centre) {
  const Complex<T>*before = psfs + run.before * taps, *after = psfs + run.after * taps;
  in_blocks<kRegisters / 4>(0, run.count, [&](Index row, auto size) {
    constexpr int R = decltype(size)::value;
    const Complex<T>* source = surround + run.first + row;
    const T fraction = run.fraction + row * run.step;
    Complex<T> sums[R] = {};
    for (Index u = 0; u < taps; ++u) {
      MovingTap<T, Blend> tap(before[u], after[u], fraction, run.step);
      TK_UNROLL
      for (int r = 0; r < R; ++r) {
        add_product<true>(sums[r], tap.value, source[u + r]);
        tap.advance();
      }
    }
    TK_UNROLL
    for (int r = 0; r < R; ++r) d_centre[run.first + row + r] = {sums[r].re, sums[r].im};
  });
}

// Adds what the run's rows spread to d_surround. The sums for the next few rows ride along in registers.
template <bool Blend, class T>
void spread_rows(const Run<T> run, const Complex<T>* psfs, Index taps, const Complex<T>* centre,
                 Complex<T>* d_surround) {
  const Complex<T>*before = psfs + run.before * taps, *after = psfs + run.after * taps;
  in_blocks<kRegisters / 8>(0, taps, [&](Index u, auto size) {
    constexpr int U = decltype(size)::value;
    Complex<T>* target = d_surround + run.first + u;
    MovingTap<T, Blend> tap[U];
    Complex<T> sums[U];
    TK_UNROLL
    for (int k = 0; k < U; ++k) {
      tap[k] = {before[u + k], after[u + k], run.fraction, run.step};
      if (k < U - 1) sums[k] = {target[k].re, target[k].im};
    }
#pragma GCC unroll 4
    for (Index y = 0; y < run.count; ++y) {
      const Complex<T> value{centre[run.first + y].re, centre[run.first + y].im};
      sums[U - 1] = {target[y + U - 1].re, target[y + U - 1].im};
      TK_UNROLL
      for (int k = 0; k < U; ++k) {
        add_product<false>(sums[k], tap[k].value, value);
        tap[k].advance();
      }
      target[y] = {sums[0].re, sums[0].im};
      TK_UNROLL
      for (int k = 0; k < U - 1; ++k) sums[k] = sums[k + 1];
    }
    TK_UNROLL
    for (int k = 0; k < U - 1; ++k) target[run.count + k] = {sums[k].re, sums[k].im};
  });
}

// Adds the run's share to d_psfs. A sum of running sums weights row y by (count - y), which gives the blend.
template <bool Blend, class T>
void correlate_rows(const Run<T> run, const Complex<T>* centre, const Complex<T>* surround, Index taps,
                    Complex<T>* d_psfs) {
  Complex<T>*before = d_psfs + run.before * taps, *after = d_psfs + run.after * taps;
  in_blocks<kRegisters == 32 ? 6 : 3>(0, taps, [&](Index u, auto size) {
    constexpr int U = decltype(size)::value;
    Complex<T> sums[U] = {}, ramps[U] = {};
    for (Index y = run.first; y < run.first + run.count; ++y) {
      TK_UNROLL
      for (int k = 0; k < U; ++k) {
        add_product<true>(sums[k], centre[y], surround[y + u + k]);
        if constexpr (Blend) ramps[k] = ramps[k] + sums[k];
      }
    }
    TK_UNROLL
    for (int k = 0; k < U; ++k) {
      if constexpr (Blend) {
        const Complex<T> share = sums[k] * (run.fraction + run.count * run.step) - ramps[k] * run.step;
        after[u + k] = after[u + k] + share;
        sums[k] = sums[k] - share;
      }
      before[u + k] = before[u + k] + sums[k];
    }
  });
}

}  // namespace turbkern::TK_ISA
