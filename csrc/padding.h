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

}  // namespace turbkern
