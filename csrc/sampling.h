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
TK_INLINE V weigh(const V (&values)[N], const V (&weights)[N]) {
  V sum = values[0] * weights[0];
  TK_UNROLL
  for (int j = 1; j < N; ++j) sum += values[j] * weights[j];
  return sum;
}

template <int N, class V>
TK_INLINE V interpolate(const V (&values)[N][N], const V (&down)[N], const V (&across)[N]) {
  V sum{};
  TK_UNROLL
  for (int i = 0; i < N; ++i) sum += weigh(values[i], across) * down[i];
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

// values[index]. An array that is indexed by a variable can't stay in a GPU's registers.
template <int N, class T>
TK_INLINE T pick(const T (&values)[N], int index) {
  T value = values[0];
  TK_UNROLL
  for (int i = 1; i < N; ++i) value = index == i ? values[i] : value;
  return value;
}

// Where one pixel of `warp` reads along one axis.
template <Mode M, class T>
struct WarpAxis : Taps<M, T> {
  static constexpr T kFarthest = T(Index(1) << 62);
  Index first;  // before padding

  // The pixel is added as an integer, so it costs the shift no precision.
  static TK_INLINE WarpAxis locate(Index pixel, T shift) {
    shift = clamp(shift, -kFarthest, kFarthest);
    const T whole = std::floor(shift), t = shift - whole;
    WarpAxis axis{Taps<M, T>(t), first_tap<M, T>(pixel + Index(whole), t)};
    TK_UNROLL
    for (int i = 0; i < Kernel<M>::taps; ++i) {
      if (std::fabs(shift) == kFarthest) axis.slope[i] = 0;
    }
    return axis;
  }

  TK_INLINE bool lies_within(Index size) const { return first >= 0 && first <= size - Kernel<M>::taps; }
};

// The pixels of an image that (x + dx, y + dy) reads. The image's rows must be contiguous.
template <Mode M, class T>
struct Footprint {
  static constexpr int N = Kernel<M>::taps;
  const View& image;
  const Padding padding;
  const bool nowhere;  // Such a pixel is NaN, and passes no gradient.
  const WarpAxis<M, T> rows, columns;

  TK_INLINE Footprint(const View& image, Padding padding, Index y, Index x, T dx, T dy)
      : image(image),
        padding(padding),
        nowhere(padding == Padding::reflection ? dx - dx != dy - dy : dx != dx || dy != dy),
        rows(WarpAxis<M, T>::locate(y, nowhere ? 0 : dy)),
        columns(WarpAxis<M, T>::locate(x, nowhere ? 0 : dx)) {}

  TK_INLINE SourceWalk walk_down() const { return {rows.first, image.size[2], padding}; }
  TK_INLINE SourceWalk walk_across() const { return {columns.first, image.size[3], padding}; }

  // Calls visit(i, the N pixels of the footprint's row i), so that only one row is ever held.
  template <class Stored, class Visit>
  TK_INLINE void for_each_row(const Stored* plane, Visit&& visit) const {
    T values[N];
    if (rows.lies_within(image.size[2]) && columns.lies_within(image.size[3])) {
      const Stored* row = plane + rows.first * image.stride[2] + columns.first;
      TK_UNROLL
      for (int i = 0; i < N; ++i, row += image.stride[2]) {
        TK_UNROLL
        for (int j = 0; j < N; ++j) values[j] = T(row[j]);
        visit(i, values);
      }
      return;
    }
    SourceWalk down = walk_down();
    const SourceWalk left = walk_across();
    TK_ROLLED
    for (int i = 0; i < N; ++i) {
      const Index y = down.next();
      SourceWalk across = left;
      TK_UNROLL
      for (int j = 0; j < N; ++j) {
        const Index x = across.next();
        values[j] = y == kOutside || x == kOutside ? 0 : T(plane[y * image.stride[2] + x]);
      }
      visit(i, values);
    }
  }

  template <class Stored>
  TK_INLINE T sample(const Stored* plane) const {
    T sum = 0;
    for_each_row(plane, [&](int i, const T(&row)[N]) { sum += weigh(row, columns.weight) * pick(rows.weight, i); });
    return nowhere ? T(NAN) : sum;
  }

  // Adds `grad` times the derivatives of `sample` by dx and dy.
  template <class Stored>
  TK_INLINE void add_slopes(const Stored* plane, T grad, T& along_x, T& along_y) const {
    T x = 0, y = 0;
    for_each_row(plane, [&](int i, const T(&row)[N]) {
      x += weigh(row, columns.slope) * pick(rows.weight, i);
      y += weigh(row, columns.weight) * pick(rows.slope, i);
    });
    along_x += grad * x, along_y += grad * y;
  }
};

// One output pixel of `warp`. Stored is the images' element type.
template <Mode M, class T, class Stored = T>
struct WarpPixel : Footprint<M, T> {
  const WarpArgs& args;
  const Index frame, y, x;
  const Index source = args.image.size[0] == 1 ? 0 : frame;

  TK_INLINE WarpPixel(const WarpArgs& args, Index frame, Index y, Index x)
      : Footprint<M, T>(args.image, args.padding, y, x, *args.flow.at<T>(frame, 0, y, x),
                        *args.flow.at<T>(frame, 1, y, x)),
        args(args),
        frame(frame),
        y(y),
        x(x) {}

  TK_INLINE T grad(Index channel) const { return T(*args.grad.at<Stored>(frame, channel, y, x)); }

  TK_INLINE void write_output() const {
    TK_ROLLED
    for (Index c = 0; c < args.image.size[1]; ++c) {
      *args.out.at<Stored>(frame, c, y, x) = Stored(this->sample(args.image.at<Stored>(source, c)));
    }
  }

  TK_INLINE void write_flow_gradient() const {
    T along_x = 0, along_y = 0;
    const Index channels = this->nowhere ? 0 : args.image.size[1];
    TK_ROLLED
    for (Index c = 0; c < channels; ++c) {
      this->add_slopes(args.image.at<Stored>(source, c), grad(c), along_x, along_y);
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
