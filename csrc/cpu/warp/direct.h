// `warp` with no window: rows of pixels that read, and add to, the image where it lies.
#pragma once

#include "cpu/partial_sums.h"
#include "cpu/warp/patches.h"

namespace turbkern::TK_ISA {

// What vectors can't take: flows that aren't finite, and images that are tiny or vast.
template <Mode M, class T>
__attribute__((noinline)) void pixel_by_pixel(const WarpArgs& args, Index frame, Index y, Index first, Index count,
                                              typename PartialSums<T>::Part* d_image) {
  const Index height = args.image.size[2], width = args.image.size[3];
  for (Index x = first; x < first + count; ++x) {
    const WarpPixel<M, T> pixel(args, frame, y, x);
    if (args.out) pixel.write_output();
    if (args.d_flow) pixel.write_flow_gradient();
    if (!d_image || pixel.nowhere) continue;
    SourceWalk down = pixel.walk_down();
    for (int i = 0; i < pixel.N; ++i) {
      const Index row = down.next();
      if (row == kOutside) continue;
      d_image->touch(row, row);
      SourceWalk across = pixel.walk_across();
      for (int j = 0; j < pixel.N; ++j) {
        const Index column = across.next();
        for (Index c = 0; column != kOutside && c < args.image.size[1]; ++c) {
          d_image->data[(c * height + row) * width + column] +=
              pixel.grad(c) * pixel.rows.weight[i] * pixel.columns.weight[j];
        }
      }
    }
  }
}

template <Mode M, class T, bool Backward>
__attribute__((noinline, flatten)) void warp_row(const WarpArgs& args, Index frame, Index y, Index first, Index end,
                                                 typename PartialSums<T>::Part* d_image) {
  constexpr int L = kLanes<T>, N = Kernel<M>::taps;
  using V = Vec<T>;
  // Copies that the stores can't alias.
  const View &image = args.image, &flow = args.flow, &result = Backward ? args.grad : args.out;
  const PlaneShape<T> shape(image);
  const Padding padding = args.padding;
  const Index channels = image.size[1], plane_stride = image.stride[1], area = image.size[2] * image.size[3];
  const Index flow_stride = flow.stride[3], result_plane = result.stride[1], result_stride = result.stride[3];
  const T *planes = image.at<T>(image.size[0] == 1 ? 0 : frame), *across = flow.at<T>(frame, 0, y),
          *down = flow.at<T>(frame, 1, y);
  T* results = result.at<T>(frame, 0, y);
  const bool near = std::max(y, end) < shape.kFar && area < INT32_MAX, wants_flow = bool(args.d_flow);

  alignas(64) Int<T> offsets[L];
  IntVec<T> top = IntVec<T>{} + shape.height, bottom = IntVec<T>{} - N;
  for (Index x = first; x < end; x += L) {
    const Index count = end - x;
    const V dx = load(across + x * flow_stride, flow_stride, count),
            dy = load(down + x * flow_stride, flow_stride, count);
    bool done = near && shape.reaches(dx, dy);
    if (__builtin_expect(done, true)) {
      Patches<M, T> patches(shape, padding, y, x, dx, dy, offsets);
      const auto grad = [&](Index c) {
        return load(results + c * result_plane + x * result_stride, result_stride, count);
      };
      V total{};
      if constexpr (!Backward) {
        for (Index c = 0; c < channels; ++c) {
          const V value = patches.sample(planes + c * plane_stride);
          store(results + c * result_plane + x, value, count), total += value;
        }
      } else if (wants_flow) {
        V along_x{}, along_y{};
        for (Index c = 0; M != Mode::nearest && c < channels; ++c) {
          V values[N][N];
          patches.gather(planes + c * plane_stride, values);
          along_x += grad(c) * interpolate(values, patches.rows.taps.weight, patches.columns.taps.slope);
          along_y += grad(c) * interpolate(values, patches.rows.taps.slope, patches.columns.taps.weight);
        }
        store(args.d_flow.at<T>(frame, 0, y, x), along_x, count),
            store(args.d_flow.at<T>(frame, 1, y, x), along_y, count);
        total = along_x + along_y;
      }
      // A weight of 0 doesn't hide a pixel that isn't finite.
      done = !patches.folded || !any_negative<T>(total - total != T(0));
      if (Backward && done && d_image) {
        patches.move_to(shape.width);
        for (Index c = 0; c < channels; ++c) patches.spread(d_image->data + c * area, grad(c));
        const IntVec<T> row = patches.rows.first;
        top = row < top ? row : top, bottom = row > bottom ? row : bottom;
      }
    }
    if (!done) pixel_by_pixel<M, T>(args, frame, y, x, std::min<Index>(count, L), d_image);
  }
  for (int i = 0; Backward && d_image && i < L; ++i) d_image->touch(top[i], bottom[i] + N - 1);
}

}  // namespace turbkern::TK_ISA
