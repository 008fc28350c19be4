// Which pixel a position beyond the edge shows.
#pragma once

#include "api.h"

namespace turbkern {

constexpr Index kOutside = -1;  // a position that reads as zero

TK_INLINE Index source_index(Index position, Index size, Padding padding) {
  if (position >= 0 && position < size) return position;
  if (padding == Padding::zeros) return kOutside;
  if (padding == Padding::border || size == 1) return position < 0 ? 0 : size - 1;
  const Index period = 2 * size - 2;
  if (position < 0) position = -position;
  if (position > period) position %= period;  // rare, and slow
  return position < size ? position : period - position;
}

// `source_index` of one position after another, with at most one division in all.
class SourceWalk {
 public:
  TK_INLINE SourceWalk(Index first, Index size, Padding padding) : at_(first), last_(size - 1), padding_(padding) {
    if (padding != Padding::reflection) return;
    if (last_ == 0) {
      at_ = step_ = 0;
      return;
    }
    const Index period = 2 * last_;
    if (at_ < -period || at_ >= period) at_ %= period;  // rare, and slow
    if (at_ < 0) at_ += period;
    if (at_ >= last_) at_ = period - at_, step_ = -1;
  }

  TK_INLINE Index next() {
    const Index at = at_;
    at_ += step_;
    if (padding_ == Padding::reflection && (at_ == 0 || at_ == last_)) step_ = -step_;
    if (at >= 0 && at <= last_) return at;
    return padding_ == Padding::zeros ? kOutside : at < 0 ? 0 : last_;
  }

 private:
  Index at_, last_;
  int step_ = 1;
  Padding padding_;
};

}  // namespace turbkern
