// From strips to the spectra of their rows, and back.
#pragma once

#include "cpu/conv/fft.h"
#include "cpu/conv/strips.h"

namespace turbkern::TK_ISA {

// The spectra of many rows, now with frequencies in the lanes. A column is one vector of frequencies down all rows.
template <class T>
class Spectra {
 public:
  // The odd pitch keeps the columns in different cache sets.
  Spectra(Index columns, Index rows) : pitch_(round_up(rows, kLanes<T>) + 1), data_(columns * pitch_) {
    clear(columns);
  }
  Complex<T>* column(Index index) const { return data_.get() + index * pitch_; }
  void clear(Index columns) const { data_.clear(columns * pitch_); }

 private:
  Index pitch_;
  Buffer<Complex<T>> data_;
};

// Transforms several segments of a strip side by side, so that their frequencies fill whole vectors.
template <class T>
class Transformer {
  static constexpr int L = kLanes<T>;

 public:
  Transformer(const Fft<T>& fft, Index segments) : fft_(fft), work_(columns(segments) * L) {}

  Index columns(Index segments) const { return ceil_div(segments * fft_.size(), L); }

  // Sets a segment to sample(0), ..., sample(count - 1) and then zeros, and transforms it.
  template <class Sample>
  TK_INLINE void analyse(Index segment, Index count, Sample&& sample) {
    const Index size = fft_.size();
    Complex<T>* z = work_.get() + segment * size;
    Index m = 0;
    for (; m < count - size; ++m) z[m].re = sample(m), z[m].im = sample(m + size);
    for (; m < std::min(count, size); ++m) z[m].re = sample(m), z[m].im = Vec<T>{};
    for (; m < size; ++m) z[m].re = z[m].im = Vec<T>{};
    fft_.forward(z);
  }

  // The adjoint of analyse: calls take(m, value) for the first `count` samples.
  template <class Take>
  TK_INLINE void synthesise(Index segment, Index count, Take&& take) {
    const Index size = fft_.size();
    Complex<T>* z = work_.get() + segment * size;
    fft_.adjoint(z);
    for (Index m = 0; m < std::min(count, size); ++m) take(m, z[m].re);
    for (Index m = size; m < count; ++m) take(m, z[m - size].im);
  }

  // Moves the analysed segments to one strip's rows of `spectra`, from its column `first` on.
  void put(Index segments, const Spectra<T>& spectra, Index strip, Index first = 0) {
    for (Index m = segments * fft_.size(); m < columns(segments) * L; ++m) work_[m] = Complex<T>{};
    for (Index q = 0; q < columns(segments); ++q) turn(&work_[q * L], spectra.column(first + q) + strip * L);
  }

  // Fetches one strip's rows of `spectra`, to be synthesised.
  void get(Index segments, const Spectra<T>& spectra, Index strip, Index first = 0) {
    for (Index q = 0; q < columns(segments); ++q) turn(spectra.column(first + q) + strip * L, &work_[q * L]);
  }

 private:
  static TK_INLINE void turn(const Complex<T>* from, Complex<T>* to) {
    for (auto part : {&Complex<T>::re, &Complex<T>::im}) {
      Vec<T> block[L];
      TK_UNROLL
      for (int i = 0; i < L; ++i) block[i] = from[i].*part;
      transpose<T>(block);
      TK_UNROLL
      for (int i = 0; i < L; ++i) to[i].*part = block[i];
    }
  }

  const Fft<T>& fft_;
  Buffer<Complex<T>> work_;
};

}  // namespace turbkern::TK_ISA
