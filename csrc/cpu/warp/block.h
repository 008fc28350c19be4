// One vector of neighbouring pixels in the backward pass of `warp`, through a packed window.
//
// Each pixel loads its whole patch from the window at once. A transposition turns those into a vector for each tap,
// to which the formulas of sampling.h apply lane by lane.
#pragma once

#include "cpu/warp/lane_axis.h"
#include "cpu/warp/window.h"

namespace turbkern::TK_ISA {

template <Mode M, class T>
class Block {
  static constexpr Mode kOnGrid = M == Mode::lanczos ? Mode::catmull_rom : M;  // The window does the rest.
  static constexpr int L = kLanes<T>, N = Kernel<kOnGrid>::taps, Z = kZoom<M>;
  static constexpr int kParts = (4 * N + L - 1) / L;  // vectors in a patch's N columns
  using V = Vec<T>;
  using I = IntVec<T>;
  using Patches = V[kParts * L];  // part by part, each pixel's; or, transposed, tap (i, j) at 4 j + i

 public:
  // The box must hold every pixel's first tap.
  TK_INLINE Block(const WarpArgs& args, const Window<T, Z>& window, Box box, Index frame, Index y, Index x, Index count)
      : args_(args),
        frame_(frame),
        y_(y),
        x_(x),
        count_(count),
        rows_(T(Z) * read(args.flow, 1), I{}, Z * y, box.top),
        columns_(T(Z) * read(args.flow, 0), Z * lane_numbers<T>(), Z * x, box.left) {
    const I exists = lane_numbers<T>() < Int<T>(std::min<Index>(count, L));
    store(offsets_, window.offsets(rows_.first & exists, columns_.first & exists));
    asm("" : "+m"(offsets_));  // Loading a lane is cheaper than extracting it.
  }

  TK_INLINE void write_flow_gradient(const Window<T, Z>& image) const {
    Patches patches = {};
    for_each_channel(image, [&](const T* cells, const T* grad) __attribute__((always_inline)) {
      for_each_part([&](int index, int lane, Index offset) { patches[index] += grad[lane] * load(cells + offset); });
    });
    V values[N][N];
    to_taps(patches, values);
    const V along_x = interpolate(values, rows_.taps.weight, columns_.taps.slope);
    const V along_y = interpolate(values, rows_.taps.slope, columns_.taps.weight);
    store(args_.d_flow.at<T>(frame_, 0, y_, x_), T(Z) * along_x, count_);
    store(args_.d_flow.at<T>(frame_, 1, y_, x_), T(Z) * along_y, count_);
  }

  TK_INLINE void spread(const Window<T, Z>& d_image) const {
    Patches weights = {};
    TK_UNROLL
    for (int tap = 0; tap < N * N; ++tap) {
      weights[4 * (tap / N) + tap % N] = rows_.taps.weight[tap % N] * columns_.taps.weight[tap / N];
    }
    transpose_parts(weights);
    for_each_channel(d_image, [&](T* cells, const T* grad) __attribute__((always_inline)) {
      for_each_part([&](int index, int lane, Index offset) {
        store(cells + offset, load(cells + offset) + grad[lane] * weights[index]);
      });
    });
  }

 private:
  TK_INLINE V read(const View& view, Index channel) const {
    return load(view.at<T>(frame_, channel, y_, x_), view.stride[3], count_);
  }

  // Calls body(index in Patches, lane, offset in the window). It takes every fourth pixel in turn, because neighbours'
  // patches overlap, and a load that partly overlaps a recent store has to wait for it.
  template <class Body>
  TK_INLINE void for_each_part(Body&& body) const {
    TK_UNROLL
    for (int turn = 0; turn < L; ++turn) {
      const int lane = turn * 4 % L + turn * 4 / L;
      TK_UNROLL
      for (int part = 0; part < kParts; ++part) body(part * L + lane, lane, Index(offsets_[lane]) + part * L);
    }
  }

  // Calls body(the channel's cells, each lane's gradient).
  template <class Body>
  TK_INLINE void for_each_channel(const Window<T, Z>& window, Body&& body) const {
    const Index channels = args_.image.size[1], stride = window.channel_stride();
    T* cells = window.cells();
    for (Index c = 0; c < channels; ++c, cells += stride) {
      alignas(64) T grad[L];
      store(grad, read(args_.grad, c));
      asm("" : "+m"(grad));
      body(cells, grad);
    }
  }

  static TK_INLINE void transpose_parts(Patches& patches) {
    TK_UNROLL
    for (int part = 0; part < kParts; ++part) transpose<T>(patches + part * L);
  }

  static TK_INLINE void to_taps(Patches& patches, V (&values)[N][N]) {
    transpose_parts(patches);
    TK_UNROLL
    for (int tap = 0; tap < N * N; ++tap) values[tap % N][tap / N] = patches[4 * (tap / N) + tap % N];
  }

  const WarpArgs& args_;
  const Index frame_, y_, x_, count_;
  const LaneAxis<kOnGrid, T> rows_, columns_;
  alignas(64) Int<T> offsets_[L];
};

}  // namespace turbkern::TK_ISA
