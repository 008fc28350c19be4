// The per-element maths of the sampling ops, shared by the CPU and the GPU.
//
// T is the type of coordinates and sums. V is T, or a CPU vector of T.
#pragma once

#include <cmath>
#include <type_traits>

#include "padding.h"

namespace turbkern {

// `lanczos` is Catmull-Rom on a grid that Lanczos interpolation has doubled.
constexpr int kLobes = 6;

// The weight of the i-th of the 2 kLobes pixels around a half pixel: sinc(d) sinc(d / kLobes), scaled to a sum of 1.
template <class T>
TK_INLINE constexpr T halfway_weight(int i) {
  constexpr double outwards[kLobes] = {0.6289141345573107,    -0.1909139299120869,  0.0938855801506437,
                                       -0.047900806199308005, 0.021212658879120768, -0.005197637475680259};
  return i < 0 || i >= 2 * kLobes ? T(0) : T(outwards[i < kLobes ? kLobes - 1 - i : i - kLobes]);
}

template <Mode M>
struct Kernel {
  static constexpr int taps = M == Mode::nearest    ? 1
                              : M == Mode::bilinear ? 2
                              : M == Mode::lanczos  ? 2 * kLobes + 1
                                                    : 4;
  static constexpr int lead = (taps - 1) / 2;                     // taps before the coordinate's floor
  static constexpr double a = M == Mode::bicubic ? -0.75 : -0.5;  // Keys' parameter
};

// Calls body(m), where m is the mode as a compile-time constant.
template <class Body>
void with_mode(Mode mode, Body&& body) {
  switch (mode) {
    case Mode::bicubic:
      return body(std::integral_constant<Mode, Mode::bicubic>{});
    case Mode::catmull_rom:
      return body(std::integral_constant<Mode, Mode::catmull_rom>{});
    case Mode::bilinear:
      return body(std::integral_constant<Mode, Mode::bilinear>{});
    case Mode::nearest:
      return body(std::integral_constant<Mode, Mode::nearest>{});
    case Mode::lanczos:
      return body(std::integral_constant<Mode, Mode::lanczos>{});
  }
}

// Each tap's weight at fraction t past the floor, and its derivative by t.
template <Mode M, class T, class V = T>
struct Taps {
  V weight[Kernel<M>::taps], slope[Kernel<M>::taps];

  TK_INLINE explicit Taps(V t) {
    const V s = T(1) - t, zero{};
    if constexpr (M == Mode::nearest) {
      weight[0] = zero + T(1), slope[0] = zero;
    } else if constexpr (M == Mode::bilinear) {
      weight[0] = s, slope[0] = zero - T(1);
      weight[1] = t, slope[1] = zero + T(1);
    } else if constexpr (M == Mode::lanczos) {
      const bool late = t >= T(0.5);
      const Taps<Mode::catmull_rom, T> cubic(2 * t - late);
      undouble(cubic.weight, late, 1, weight), undouble(cubic.slope, late, 2, slope);
    } else {
      constexpr T a = Kernel<M>::a, cubic = a + 2, square = a + 3;
      weight[0] = a * t * s * s, slope[0] = a * s * (s - T(2) * t);
      weight[1] = (cubic * t - square) * t * t + T(1), slope[1] = (3 * cubic * t - 2 * square) * t;
      weight[2] = (cubic * s - square) * s * s + T(1), slope[2] = (2 * square - 3 * cubic * s) * s;
      weight[3] = a * t * s * t, slope[3] = a * t * (T(2) * s - t);
    }
  }

 private:
  // Of four taps on the doubled grid, two are pixels and two are half pixels. If `late`, the first is a pixel.
  static TK_INLINE void undouble(const V (&cubic)[4], bool late, T gain, V* taps) {
    const V before = late ? cubic[1] : cubic[0], after = late ? cubic[3] : cubic[2];
    TK_UNROLL
    for (int i = 0; i <= 2 * kLobes; ++i) {
      taps[i] = gain * (before * halfway_weight<T>(i) + after * halfway_weight<T>(i - 1));
    }
    taps[kLobes - 1] += late ? gain * cubic[0] : 0;
    taps[kLobes] += gain * (late ? cubic[2] : cubic[1]);
    taps[kLobes + 1] += late ? 0 : gain * cubic[3];
  }
};

template <int N, class V>
TK_INLINE V interpolate(const V (&values)[N][N], const V (&down)[N], const V (&across)[N]) {
  V sum{};
  TK_UNROLL
  for (int i = 0; i < N; ++i) {
    V row = values[i][0] * across[0];
    TK_UNROLL
    for (int j = 1; j < N; ++j) row += values[i][j] * across[j];
    sum += row * down[i];
  }
  return sum;
}

// The first tap of a coordinate with this floor and fraction. `nearest` rounds halves to even, as torch does.
template <Mode M, class T, class I, class V>
TK_INLINE I first_tap(I floor, V t) {
  if constexpr (M == Mode::nearest) {
    return (t > T(0.5)) | ((t == T(0.5)) & ((floor & 1) == 1)) ? floor + 1 : floor;
  } else if constexpr (M == Mode::lanczos) {
    return floor - kLobes + (t >= T(0.5));
  } else {
    return floor - Kernel<M>::lead;
  }
}

template <class T>
TK_INLINE T clamp(T value, T low, T high) {
  return value < low ? low : value > high ? high : value;
}

// Where one pixel of `warp` reads along one axis.
template <Mode M, class T>
struct WarpAxis : Taps<M, T> {
  static constexpr T kFarthest = T(Index(1) << 62);
  Index first;                    // before padding
  Index source[Kernel<M>::taps];  // after it; may be kOutside

  // The pixel is added as an integer, so it costs the shift no precision.
  static TK_INLINE WarpAxis locate(Index pixel, T shift, Index size, Padding padding) {
    shift = clamp(shift, -kFarthest, kFarthest);
    const T whole = std::floor(shift), t = shift - whole;
    WarpAxis axis{Taps<M, T>(t), first_tap<M, T>(pixel + Index(whole), t), {}};
    TK_UNROLL
    for (int i = 0; i < Kernel<M>::taps; ++i) {
      axis.source[i] = source_index(axis.first + i, size, padding);
      if (std::fabs(shift) == kFarthest) axis.slope[i] = 0;
    }
    return axis;
  }
};

// One output pixel of `warp`. Stored is the images' element type.
template <Mode M, class T, class Stored = T>
struct WarpPixel {
  static constexpr int N = Kernel<M>::taps;
  const WarpArgs& args;
  const Index frame, y, x;
  const Index image = args.image.size[0] == 1 ? 0 : frame;
  const T dx = *args.flow.at<T>(frame, 0, y, x), dy = *args.flow.at<T>(frame, 1, y, x);
  // Such a pixel is NaN, and passes no gradient.
  const bool nowhere = args.padding == Padding::reflection ? dx - dx != dy - dy : dx != dx || dy != dy;
  const WarpAxis<M, T> rows = WarpAxis<M, T>::locate(y, nowhere ? 0 : dy, args.image.size[2], args.padding);
  const WarpAxis<M, T> columns = WarpAxis<M, T>::locate(x, nowhere ? 0 : dx, args.image.size[3], args.padding);

  TK_INLINE WarpPixel(const WarpArgs& args, Index frame, Index y, Index x) : args(args), frame(frame), y(y), x(x) {}

  TK_INLINE bool reads(int i, int j) const { return rows.source[i] != kOutside && columns.source[j] != kOutside; }
  TK_INLINE T grad(Index channel) const { return T(*args.grad.at<Stored>(frame, channel, y, x)); }

  TK_INLINE void gather(Index channel, T (&values)[N][N]) const {
    TK_UNROLL
    for (int i = 0; i < N; ++i) {
      TK_UNROLL
      for (int j = 0; j < N; ++j) {
        values[i][j] = reads(i, j) ? T(*args.image.at<Stored>(image, channel, rows.source[i], columns.source[j])) : 0;
      }
    }
  }

  TK_INLINE void write_output() const {
    for (Index c = 0; c < args.image.size[1]; ++c) {
      T values[N][N];
      gather(c, values);
      *args.out.at<Stored>(frame, c, y, x) =
          Stored(nowhere ? T(NAN) : interpolate(values, rows.weight, columns.weight));
    }
  }

  TK_INLINE void write_flow_gradient() const {
    T along_x = 0, along_y = 0;
    for (Index c = 0; c < args.image.size[1] && !nowhere; ++c) {
      T values[N][N];
      gather(c, values);
      along_x += grad(c) * interpolate(values, rows.weight, columns.slope);
      along_y += grad(c) * interpolate(values, rows.slope, columns.weight);
    }
    *args.d_flow.at<T>(frame, 0, y, x) = along_x;
    *args.d_flow.at<T>(frame, 1, y, x) = along_y;
  }
};

template <class T, class V>
TK_INLINE V lerp(V from, V to, T t) {
  return from + (to - from) * t;
}

// The nodes either side of a coordinate that is clamped to the grid.
template <class T>
struct Neighbours {
  Index before, after;
  T t;

  TK_INLINE Neighbours(T coordinate, Index size) {
    coordinate = clamp(coordinate, T(-1), T(size));
    const T whole = std::floor(coordinate);
    before = clamp<Index>(Index(whole), 0, size - 1), after = clamp<Index>(Index(whole) + 1, 0, size - 1);
    t = coordinate - whole;
  }
};

// One point of `factored_sample`. Its six nodes are the plane's four corners, in reading order, then the line's two.
template <class T>
struct FactoredPoint {
  static constexpr int kCorners = 4, kNodes = 6;
  const T at[3];
  const bool nowhere = at[0] != at[0] || at[1] != at[1] || at[2] != at[2];  // NaN, and passes no gradient
  const Neighbours<T> x, y, time;

  TK_INLINE FactoredPoint(const FactoredArgs& args, Index point)
      : at{*args.coords.at<T>(point, 0), *args.coords.at<T>(point, 1), *args.coords.at<T>(point, 2)},
        x(nowhere ? 0 : at[0], args.plane.size[1]),
        y(nowhere ? 0 : at[1], args.plane.size[0]),
        time(nowhere ? 0 : at[2], args.line.size[0]) {}

  // The offset of a node's features in views shaped like the plane and the line.
  TK_INLINE Index offset(int node, const View& plane, const View& line) const {
    if (node >= kCorners) return (node & 1 ? time.after : time.before) * line.stride[0];
    return (node & 2 ? y.after : y.before) * plane.stride[0] + (node & 1 ? x.after : x.before) * plane.stride[1];
  }

  template <class V>
  TK_INLINE V value(const V (&v)[kNodes]) const {
    return lerp(lerp(v[0], v[1], x.t), lerp(v[2], v[3], x.t), y.t) * lerp(v[4], v[5], time.t);
  }

  // Sets each node's gradient, and adds to the coordinates'.
  template <class V>
  TK_INLINE void pull_back(const V (&v)[kNodes], V grad, V (&d_node)[kNodes], V (&d_coords)[3]) const {
    const V upper = lerp(v[0], v[1], x.t), lower = lerp(v[2], v[3], x.t);
    const V d_plane = grad * lerp(v[4], v[5], time.t), d_line = grad * lerp(upper, lower, y.t);
    const V d_upper = d_plane * (1 - y.t), d_lower = d_plane * y.t;
    d_node[0] = d_upper * (1 - x.t), d_node[1] = d_upper * x.t;
    d_node[2] = d_lower * (1 - x.t), d_node[3] = d_lower * x.t;
    d_node[4] = d_line * (1 - time.t), d_node[5] = d_line * time.t;
    d_coords[0] += d_upper * (v[1] - v[0]) + d_lower * (v[3] - v[2]);
    d_coords[1] += d_plane * (lower - upper);
    d_coords[2] += d_line * (v[5] - v[4]);
  }
};

}  // namespace turbkern
