// Between a row of nodes and a row of pixels.
//
// Linear interpolation by 2 s is interpolation by s and then by 2. So the spacing's factors of two are taken by
// shuffles, and only its odd part one number at a time.
#pragma once

#include "cpu/simd.h"

namespace turbkern::TK_ISA {

template <class T>
class NodeLine {
  static constexpr int L = kLanes<T>;

 public:
  NodeLine(Index nodes, Index spacing)
      : nodes_(nodes), spacing_(spacing), odd_(spacing / (spacing & -spacing)), scratch_(length() + L) {
    scratch_.clear(length() + L);
  }

  // What a line of pixels must hold. That is well past the last node.
  Index length() const { return round_up(nodes_ * spacing_, L) + 4 * L; }

  // Fills the pixels up to the last node, and leaves finite numbers after it if the nodes' are.
  void spread(const T* nodes, Index stride, T* pixels) const {
    T *from = pixels, *to = scratch_.get();
    if (__builtin_ctzll(spacing_) % 2) std::swap(from, to);
    Index count = (nodes_ - 1) * odd_ + 1;
    if (odd_ == 1) {
      for (Index i = 0; i < count; i += L) store(from + i, load(nodes + i * stride, stride, count - i));
    } else {
      for (Index i = 0; i + 1 < nodes_; ++i) {
        const T value = nodes[i * stride], rise = (nodes[(i + 1) * stride] - value) / T(odd_);
        for (Index k = 0; k < odd_; ++k) from[i * odd_ + k] = value + T(k) * rise;
      }
      from[count - 1] = nodes[(nodes_ - 1) * stride];
    }
    for (Index step = odd_; step < spacing_; step *= 2, count = 2 * count - 1, std::swap(from, to)) {
      store(from + count, Vec<T>{});
      for (Index i = 0; i < count; i += L) {
        const Vec<T> whole = load(from + i), half = T(0.5) * (whole + load(from + i + 1));
        store(to + 2 * i, shuffle<T>(whole, half, Zip<false>{}));
        store(to + 2 * i + L, shuffle<T>(whole, half, Zip<true>{}));
      }
    }
    store(pixels + count, Vec<T>{});
  }

  // The transpose, of `width` pixels. It overwrites them, and gives where the nodes' sums are.
  T* collect(T* pixels, Index width) const {
    T *from = pixels, *to = scratch_.get();
    Index count = (nodes_ - 1) * spacing_ + 1;
    for (Index i = width; i < count + 2 * L; i += L) store(from + i, Vec<T>{});
    for (Index step = spacing_; step > odd_; step /= 2, std::swap(from, to)) {
      count = count / 2 + 1;
      Vec<T> before{};
      for (Index i = 0; i < count; i += L) {
        const Vec<T> a = load(from + 2 * i), b = load(from + 2 * i + L), odd = shuffle<T>(a, b, Unzip<true>{});
        store(to + i, shuffle<T>(a, b, Unzip<false>{}) + T(0.5) * (odd + shuffle<T>(before, odd, Previous{})));
        before = odd;
      }
      store(to + count, Vec<T>{}), store(to + count + L, Vec<T>{});
    }
    if (odd_ == 1) return from;
    for (Index i = 0; i < nodes_; ++i) {
      T sum = 0;
      for (Index k = i ? 1 - odd_ : 0; k < (i + 1 < nodes_ ? odd_ : 1); ++k)
        sum += T(odd_ - std::abs(k)) * from[i * odd_ + k];
      to[i] = sum / T(odd_);
    }
    return to;
  }

 private:
  // The last lane of a, then all but the last of b.
  struct Previous {
    static constexpr int lane(int i, int lanes) { return lanes - 1 + i; }
  };

  const Index nodes_, spacing_, odd_;
  const Buffer<T> scratch_;
};

}  // namespace turbkern::TK_ISA
