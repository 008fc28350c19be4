// A padded copy of the part of an image that one tile of `warp` reads.
#pragma once

#include <vector>

#include "cpu/partial_sums.h"
#include "cpu/warp/doubling.h"
#include "padding.h"

namespace turbkern::TK_ISA {

struct Box {
  Index top, left, height, width;
};

// If it is packed, cell (y, x) holds the four pixels from (y, x) downwards, so that any 4 x 4 patch is 16 consecutive
// numbers, column by column. The copy is four times the size of the box, and is shared by all the flows. With a zoom Z
// of 2, the pixels are those of the doubled image, which thus never exists beyond the cache.
template <class T, int Z>
class Window {
  static constexpr int L = kLanes<T>;
  static constexpr Index kBefore = Z == 2 ? kLead : 0, kMore = Z == 2 ? kMargin : 0;  // pixels around the box

 public:
  // `box` bounds the patches' top left corners, in the zoomed image's coordinates, and starts on a whole pixel.
  void place(const View& image, Padding padding, Box box, bool packed) {
    box_ = box, pitch_ = round_up(box.width + 3, L), padding_ = padding, packed_ = packed;
    channels_ = image.size[1], image_height_ = image.size[2], image_width_ = image.size[3];
    if (packed) cells_.reserve(channels_ * channel_stride());
    source_ = {box.top / Z - kBefore, box.left / Z - kBefore, ceil_div(box.height + 3, Z) + kMore, pitch_ / Z + kMore};
    rows_.reserve((packed ? 1 : channels_) * plane_stride());
    if (Z == 2) line_pitch_ = source_.width + kMore + L, lines_.reserve(3 * line_pitch_), lines_.clear(3 * line_pitch_);
    inside_first_ = std::clamp<Index>(-source_.left, 0, source_.width);
    inside_end_ = std::clamp<Index>(image_width_ - source_.left, 0, source_.width);
    columns_.resize(source_.width);
    for (Index x = 0; x < source_.width; ++x) columns_[x] = source_index(source_.left + x, image_width_, padding);
  }

  // The pixels from the box's corner on. A packed window has them for one channel at a time.
  T* plane(Index channel) const { return &rows_[(packed_ ? 0 : channel * plane_stride()) + Z * kBefore * pitch_]; }
  Index plane_stride() const { return Z * source_.height * pitch_; }
  Index pitch() const { return pitch_; }

  T* cells() const { return cells_.get(); }
  Index channel_stride() const { return 4 * box_.height * pitch_; }
  TK_INLINE IntVec<T> offsets(IntVec<T> y, IntVec<T> x) const { return 4 * (y * Int<T>(pitch_) + x); }
  void clear() const { cells_.clear(channels_ * channel_stride()); }

  void read(const View& image, Index frame) const {
    for (Index c = 0; c < channels_; ++c) {
      for (Index y = 0; y < source_.height; ++y) {
        T *zoomed = plane(c) + Z * (y - kBefore) * pitch_, *to = Z == 2 ? lines_.get() : zoomed;
        const Index row = source_index(source_.top + y, image_height_, padding_);
        if (row == kOutside) {
          std::fill_n(zoomed, pitch_, T(0));
          continue;
        }
        const T* from = image.at<T>(frame, c, row);
        split_row([&](Index x, Index at, Index count) { store(to + x, load(from + at, 1, count), count); },
                  [&](Index x, Index at) { to[x] = at == kOutside ? 0 : from[at]; });
        if constexpr (Z == 2) double_line(to, zoomed, pitch_);
      }
      if constexpr (Z == 2) fill_odd_rows(plane(c), box_.height + 3, pitch_);
      if (!packed_) continue;
      T* cell = cells() + c * channel_stride();
      for (const T* from = plane(c); from < plane(c) + box_.height * pitch_; from += L, cell += 4 * L) {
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
      rows_.clear(plane_stride());
      const T* cell = cells() + c * channel_stride();
      for (T* to = plane(c); to < plane(c) + box_.height * pitch_; to += L, cell += 4 * L) {
        Vec<T> v[4] = {load(cell), load(cell + L), load(cell + 2 * L), load(cell + 3 * L)};
        unzip(v), unzip(v);
        TK_UNROLL
        for (int i = 0; i < 4; ++i) store(to + i * pitch_, load(to + i * pitch_) + v[i]);
      }
      if constexpr (Z == 2) spread_odd_rows(plane(c), box_.height + 3, pitch_);
      for (Index y = 0; y < source_.height; ++y) {
        const Index row = source_index(source_.top + y, image_height_, padding_);
        if (row == kOutside) continue;
        d_image.touch(row, row);
        const T *zoomed = &rows_[Z * y * pitch_], *from = Z == 2 ? lines_.get() : zoomed;
        if constexpr (Z == 2) halve_line(zoomed, pitch_, &lines_[line_pitch_], &lines_[2 * line_pitch_], lines_.get());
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
    for (Index x = inside_end_; x < source_.width; ++x) padded(x, columns_[x]);
    for (Index x = inside_first_; x < inside_end_; x += L) inside(x, source_.left + x, inside_end_ - x);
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

  Box box_{}, source_{};  // source_ is the image's pixels that the box needs
  Padding padding_{};
  bool packed_ = false;
  Index pitch_ = 0, line_pitch_ = 0;
  Index channels_ = 0, image_height_ = 0, image_width_ = 0, inside_first_ = 0, inside_end_ = 0;
  std::vector<Index> columns_;
  Buffer<T> cells_{0}, rows_{0};  // rows_ is the planes
  Buffer<T> lines_{0};            // a row before it is doubled, and halve_line's scratch
};

}  // namespace turbkern::TK_ISA
