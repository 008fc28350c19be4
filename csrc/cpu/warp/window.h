// A padded copy of the part of an image that one tile of `warp` reads.
#pragma once

#include <vector>

#include "cpu/partial_sums.h"
#include "padding.h"

namespace turbkern::TK_ISA {

struct Box {
  Index top, left, height, width;
};

// The first (or the second) halves of a and b, lane about.
template <bool Second>
struct Zip {
  static constexpr int lane(int i, int lanes) { return i / 2 + i % 2 * lanes + Second * lanes / 2; }
};

// The even (or the odd) lanes of a, then those of b.
template <bool Odd>
struct Unzip {
  static constexpr int lane(int i, int) { return 2 * i + Odd; }
};

// Cell (y, x) holds the four pixels from (y, x) downwards, so that any 4 x 4 patch is 16 consecutive numbers, column
// by column. The copy is four times the size of the box, and is shared by all the flows.
template <class T>
class Window {
  static constexpr int L = kLanes<T>;

 public:
  // `box` bounds the patches' top left corners, in the image's coordinates.
  void place(const View& image, Padding padding, Box box) {
    box_ = box, pitch_ = round_up(box.width + 3, L), padding_ = padding;
    channels_ = image.size[1], image_height_ = image.size[2], image_width_ = image.size[3];
    cells_.reserve(channels_ * channel_stride());
    rows_.reserve((box.height + 3) * pitch_);
    inside_first_ = std::clamp<Index>(-box.left, 0, pitch_);
    inside_end_ = std::clamp<Index>(image_width_ - box.left, 0, pitch_);
    columns_.resize(pitch_);
    for (Index x = 0; x < pitch_; ++x) {
      columns_[x] = x < box.width + 3 ? source_index(box.left + x, image_width_, padding) : kOutside;
    }
  }

  T* cells() const { return cells_.get(); }
  Index channel_stride() const { return 4 * box_.height * pitch_; }
  TK_INLINE IntVec<T> offsets(IntVec<T> y, IntVec<T> x) const { return 4 * (y * Int<T>(pitch_) + x); }
  void clear() const { cells_.clear(channels_ * channel_stride()); }

  void read(const View& image, Index frame) const {
    for (Index c = 0; c < channels_; ++c) {
      for (Index y = 0; y < box_.height + 3; ++y) {
        T* to = &rows_[y * pitch_];
        const Index row = source_index(box_.top + y, image_height_, padding_), stride = image.stride[3];
        if (row == kOutside) {
          std::fill_n(to, pitch_, T(0));
          continue;
        }
        const T* from = image.at<T>(frame, c, row);
        split_row(
            [&](Index x, Index at, Index count) { store(to + x, load(from + at * stride, stride, count), count); },
            [&](Index x, Index at) { to[x] = at == kOutside ? 0 : from[at * stride]; });
      }
      T* cell = cells() + c * channel_stride();
      for (const T* from = rows_.get(); from < &rows_[box_.height * pitch_]; from += L, cell += 4 * L) {
        Vec<T> v[4] = {load(from), load(from + pitch_), load(from + 2 * pitch_), load(from + 3 * pitch_)};
        zip(v), zip(v);
        TK_UNROLL
        for (int i = 0; i < 4; ++i) store(cell + i * L, v[i]);
      }
    }
  }

  // The adjoint of read.
  void add_to(typename PartialSums<T>::Part& d_image) const {
    for (Index c = 0; c < channels_; ++c) {
      rows_.clear((box_.height + 3) * pitch_);
      const T* cell = cells() + c * channel_stride();
      for (T* to = rows_.get(); to < &rows_[box_.height * pitch_]; to += L, cell += 4 * L) {
        Vec<T> v[4] = {load(cell), load(cell + L), load(cell + 2 * L), load(cell + 3 * L)};
        unzip(v), unzip(v);
        TK_UNROLL
        for (int i = 0; i < 4; ++i) store(to + i * pitch_, load(to + i * pitch_) + v[i]);
      }
      for (Index y = 0; y < box_.height + 3; ++y) {
        const Index row = source_index(box_.top + y, image_height_, padding_);
        if (row == kOutside) continue;
        d_image.touch(row, row);
        const T* from = &rows_[y * pitch_];
        T* to = d_image.data + (c * image_height_ + row) * image_width_;
        split_row([&](Index x, Index at,
                      Index count) { store(to + at, load(to + at, 1, count) + load(from + x, 1, count), count); },
                  [&](Index x, Index at) {
                    if (at != kOutside) to[at] += from[x];
                  });
      }
    }
  }

 private:
  // Calls inside(x, the image's column, count) for the stretch that the image covers, and padded(x, column) elsewhere.
  template <class Inside, class Padded>
  TK_INLINE void split_row(Inside&& inside, Padded&& padded) const {
    for (Index x = 0; x < inside_first_; ++x) padded(x, columns_[x]);
    for (Index x = inside_end_; x < pitch_; ++x) padded(x, columns_[x]);
    for (Index x = inside_first_; x < inside_end_; x += L) inside(x, box_.left + x, inside_end_ - x);
  }

  static TK_INLINE void zip(Vec<T> (&v)[4]) {
    const Vec<T> a = v[0], b = v[1], c = v[2], d = v[3];
    v[0] = shuffle<T>(a, c, Zip<false>{}), v[1] = shuffle<T>(a, c, Zip<true>{});
    v[2] = shuffle<T>(b, d, Zip<false>{}), v[3] = shuffle<T>(b, d, Zip<true>{});
  }

  static TK_INLINE void unzip(Vec<T> (&v)[4]) {
    const Vec<T> a = v[0], b = v[1], c = v[2], d = v[3];
    v[0] = shuffle<T>(a, b, Unzip<false>{}), v[2] = shuffle<T>(a, b, Unzip<true>{});
    v[1] = shuffle<T>(c, d, Unzip<false>{}), v[3] = shuffle<T>(c, d, Unzip<true>{});
  }

  Box box_{};
  Padding padding_{};
  Index pitch_ = 0, channels_ = 0, image_height_ = 0, image_width_ = 0, inside_first_ = 0, inside_end_ = 0;
  std::vector<Index> columns_;
  Buffer<T> cells_{0}, rows_{0};  // rows_ is one channel, before it is packed
};

}  // namespace turbkern::TK_ISA
