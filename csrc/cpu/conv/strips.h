// Strips: a few rows of a picture turned on their side, so that vector x holds column x, one row to a lane.
#pragma once

#include "cpu/simd.h"
#include "padding.h"

namespace turbkern::TK_ISA {

// A run of columns.
struct Span {
  Index first = 0, width = 0;

  // The columns that `count` padded positions show.
  static Span covering(const Index* sources, Index count) {
    Index low = INT64_MAX, high = kOutside;
    for (Index i = 0; i < count; ++i) {
      if (sources[i] != kOutside) low = std::min(low, sources[i]), high = std::max(high, sources[i]);
    }
    return high == kOutside ? Span{} : Span{low, high - low + 1};
  }
};

// The memory behind a strip. A row that is null reads as zeros and drops what is added to it.
template <class T>
struct StripRows {
  static constexpr int L = kLanes<T>;
  T* row[L] = {};
  Index stride = 1, width = 0;

  // Up to L of the `count` rows that `sources` lists, from plane (n, c).
  static StripRows of(const View& view, Index n, Index c, const Index* sources, Index count, Span columns) {
    StripRows rows;
    rows.stride = view.stride[3], rows.width = columns.width;
    for (Index i = 0; i < std::min<Index>(count, L); ++i) {
      if (sources[i] != kOutside) rows.row[i] = view.at<T>(n, c, sources[i], columns.first);
    }
    return rows;
  }

  // A tile is tall and narrow, which the hardware's prefetcher can't follow.
  TK_INLINE void prefetch() const {
    constexpr Index line = 64 / sizeof(T);
    for (int i = 0; stride == 1 && i < L; ++i) {
      for (Index x = 0; row[i] && x < width + line - 1; x += line)
        __builtin_prefetch(row[i] + std::min(x, width - 1), 0, 2);
    }
  }

  void read(Vec<T>* strip) const {
    for (Index next = 0; next < width; next += L) {
      const Index x = std::max<Index>(0, std::min(next, width - L));  // The last block overlaps the one before.
      Vec<T> block[L];
      if (stride == 1 && width >= L) {
        TK_UNROLL
        for (int i = 0; i < L; ++i) block[i] = row[i] ? load(row[i] + x) : Vec<T>{};
        transpose<T>(block);
        TK_UNROLL
        for (int i = 0; i < L; ++i) strip[x + i] = block[i];
      } else {
        for (Index j = next; j < std::min(next + L, width); ++j) {
          for (int i = 0; i < L; ++i) strip[j][i] = row[i] ? row[i][j * stride] : 0;
        }
      }
    }
  }

  void add(const Vec<T>* strip) const {
    for (Index next = 0; next < width; next += L) {
      const Index x = std::max<Index>(0, std::min(next, width - L));
      Vec<T> block[L];
      if (stride == 1 && width >= L) {
        TK_UNROLL
        for (int i = 0; i < L; ++i) block[i] = x + i >= next ? strip[x + i] : Vec<T>{};
        transpose<T>(block);
        TK_UNROLL
        for (int i = 0; i < L; ++i) {
          if (row[i]) store(row[i] + x, load(row[i] + x) + block[i]);
        }
      } else {
        for (int i = 0; i < L; ++i) {
          for (Index j = next; row[i] && j < std::min(next + L, width); ++j) row[i][j * stride] += strip[j][i];
        }
      }
    }
  }
};

// A rectangle of a padded plane: the rows that it shows, and the span of its columns. Its strips lie end to end.
template <class T>
struct Patch {
  const Index* rows;
  Index height;
  Span columns;

  Index strips() const { return ceil_div(height, kLanes<T>); }
  Index vectors() const { return strips() * columns.width; }

  StripRows<T> strip(const View& view, Index n, Index c, Index index) const {
    return StripRows<T>::of(view, n, c, rows + index * kLanes<T>, height - index * kLanes<T>, columns);
  }

  void read(const View& view, Index n, Index c, Vec<T>* to) const {
    for (Index i = 0; i < strips(); ++i) strip(view, n, c, i).read(to + i * columns.width);
  }

  void add(const View& view, Index n, Index c, const Vec<T>* from) const {
    for (Index i = 0; i < strips(); ++i) strip(view, n, c, i).add(from + i * columns.width);
  }
};

}  // namespace turbkern::TK_ISA
