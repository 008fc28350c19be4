// A Fourier transform of real rows, one row to a lane.
//
// A row x of 2F samples is read as the polynomial with coefficients x[m] + i x[m + F], and evaluated at the F roots of
// z^F = i. Products of such spectra are convolutions that change sign as they wrap around, which is as good as any
// other kind where nothing wraps. In return no frequency is special, and nothing needs untangling or reordering.
#pragma once

#include <cmath>
#include <vector>

#include "cpu/simd.h"

namespace turbkern::TK_ISA {

template <class T>
struct Complex {
  Vec<T> re, im;

  TK_INLINE Complex operator+(const Complex& z) const { return {re + z.re, im + z.im}; }
  TK_INLINE Complex operator-(const Complex& z) const { return {re - z.re, im - z.im}; }
  TK_INLINE Complex operator*(T x) const { return {re * x, im * x}; }
  TK_INLINE Complex rotated(T cos, T sin) const { return {re * cos - im * sin, re * sin + im * cos}; }
  template <int Sign>
  TK_INLINE Complex times_i() const {
    return Sign > 0 ? Complex{-im, re} : Complex{im, -re};
  }
};

// x[k] = sum_j x[j] exp(Sign 2 pi i j k / R), in place.
template <class T, int R, int Sign>
TK_INLINE void butterfly(Complex<T>* x) {
  using Z = Complex<T>;
  if constexpr (R == 3) {
    const Z sum = x[1] + x[2], mid = x[0] - sum * T(0.5);
    const Z side = ((x[1] - x[2]) * T(0.86602540378443864676)).template times_i<Sign>();
    x[0] = x[0] + sum, x[1] = mid + side, x[2] = mid - side;
  } else if constexpr (R == 5) {
    constexpr T c1 = 0.30901699437494742410, c2 = -0.80901699437494742410;
    constexpr T s1 = 0.95105651629515357212, s2 = 0.58778525229247312917;
    const Z sum1 = x[1] + x[4], sum2 = x[2] + x[3], diff1 = x[1] - x[4], diff2 = x[2] - x[3];
    const Z mid1 = x[0] + sum1 * c1 + sum2 * c2, side1 = (diff1 * s1 + diff2 * s2).template times_i<Sign>();
    const Z mid2 = x[0] + sum1 * c2 + sum2 * c1, side2 = (diff1 * s2 - diff2 * s1).template times_i<Sign>();
    x[0] = x[0] + sum1 + sum2, x[1] = mid1 + side1, x[2] = mid2 + side2, x[3] = mid2 - side2, x[4] = mid1 - side1;
  } else if constexpr (R > 1) {
    constexpr T root_half = 0.70710678118654752440;
    Z even[R / 2], odd[R / 2];
    TK_UNROLL
    for (int j = 0; j < R / 2; ++j) even[j] = x[2 * j], odd[j] = x[2 * j + 1];
    butterfly<T, R / 2, Sign>(even);
    butterfly<T, R / 2, Sign>(odd);
    TK_UNROLL
    for (int k = 0; k < R / 2; ++k) {
      const int eighths = 8 * k / R;  // of a turn
      Z z = odd[k];
      if (eighths & 1) z = (z + z.template times_i<Sign>()) * root_half;
      if (eighths & 2) z = z.template times_i<Sign>();
      x[k] = even[k] + z, x[k + R / 2] = even[k] - z;
    }
  }
}

// The least multiple of `step` from `least` up with no prime factor above 5.
inline Index smooth_size(Index least, Index step = 1) {
  for (Index size = round_up(least, step);; size += step) {
    Index rest = size;
    for (int prime : {2, 3, 5}) {
      while (rest % prime == 0) rest /= prime;
    }
    if (rest == 1) return size;
  }
}

template <class T>
class Fft {
 public:
  // Each pass splits every remainder modulo z^n - exp(i angle) into `radix` shorter ones.
  explicit Fft(Index size) : size_(size) {
    const double turn = 2 * std::acos(-1.0);
    std::vector<double> angles{turn / 4};
    for (Index length = size; length > 1;) {
      int radix = 2;
      for (int candidate : {3, 5, 4, 8}) {
        if (length % candidate == 0 && (candidate != 8 || (kRegisters == 32 && length != 16))) radix = candidate;
      }
      length /= radix;
      Pass pass{radix, static_cast<Index>(angles.size()), length, {}};
      std::vector<double> roots;
      for (double angle : angles) {
        for (int j = 0; j < radix; ++j) {
          pass.twiddles.push_back({T(std::cos(j * angle / radix)), T(std::sin(j * angle / radix))});
          roots.push_back((angle + j * turn) / radix);
        }
      }
      angles = std::move(roots);
      passes_.push_back(std::move(pass));
    }
  }

  Index size() const { return size_; }

  void forward(Complex<T>* data) const {
    for (const Pass& pass : passes_) apply<1>(pass, data);
  }

  // The inverse, times size().
  void adjoint(Complex<T>* data) const {
    for (auto pass = passes_.rbegin(); pass != passes_.rend(); ++pass) apply<-1>(*pass, data);
  }

 private:
  struct Twiddle {
    T cos, sin;
  };
  struct Pass {
    int radix;
    Index blocks, length;
    std::vector<Twiddle> twiddles;  // (blocks, radix)
  };

  template <int Sign>
  static void apply(const Pass& pass, Complex<T>* data) {
    switch (pass.radix) {
      case 2:
        return apply_radix<2, Sign>(pass, data);
      case 3:
        return apply_radix<3, Sign>(pass, data);
      case 4:
        return apply_radix<4, Sign>(pass, data);
      case 5:
        return apply_radix<5, Sign>(pass, data);
      default:
        return apply_radix<8, Sign>(pass, data);
    }
  }

  template <int R, int Sign>
  static void apply_radix(const Pass& pass, Complex<T>* data) {
    const Index length = pass.length, blocks = pass.blocks;
    const Twiddle* w = pass.twiddles.data();
    for (Index block = 0; block < blocks; ++block, data += R * length, w += R) {
      for (Index i = 0; i < length; ++i) {
        Complex<T> x[R];
        TK_UNROLL
        for (int j = 0; j < R; ++j) {
          x[j] = {data[j * length + i].re, data[j * length + i].im};
          if (Sign > 0 && j > 0) x[j] = x[j].rotated(w[j].cos, w[j].sin);
        }
        butterfly<T, R, Sign>(x);
        TK_UNROLL
        for (int j = 0; j < R; ++j) {
          if (Sign < 0 && j > 0) x[j] = x[j].rotated(w[j].cos, -w[j].sin);
          data[j * length + i].re = x[j].re, data[j * length + i].im = x[j].im;
        }
      }
    }
  }

  Index size_;
  std::vector<Pass> passes_;
};

}  // namespace turbkern::TK_ISA
