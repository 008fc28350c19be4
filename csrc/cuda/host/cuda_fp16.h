// See cuda_runtime.h.
#pragma once

#include <cmath>
#include <cstdint>

struct __half {
  std::uint16_t bits = 0;

  __half() = default;
  explicit __half(float value) {
    const float size = std::fabs(value);
    const int exponent = size < 0x1p-14f ? -14 : std::isfinite(size) ? std::ilogb(size) : 16;
    // A significand that rounds up to 2048 carries into the exponent.
    const int magnitude = exponent > 15 ? 0x7c00 : (exponent + 14) * 1024 + std::lrint(std::ldexp(size, 10 - exponent));
    bits = (std::signbit(value) ? 0x8000 : 0) | (std::isnan(value) ? 0x7e00 : magnitude);
  }
  explicit operator float() const {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const float size = exponent == 31  ? (fraction ? NAN : INFINITY)
                       : exponent == 0 ? std::ldexp(float(fraction), -24)
                                       : std::ldexp(float(fraction + 1024), exponent - 25);
    return bits >> 15 ? -size : size;
  }
};
