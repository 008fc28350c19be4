// The rows of a frame under a flow that is given at nodes. The flow at every pixel never exists beyond two rows.
#pragma once

#include "cpu/registration/node_line.h"
#include "cpu/warp/patches.h"
#include "registration.h"

namespace turbkern::TK_ISA {

template <class T>
class WarpedRows {
  static constexpr int L = kLanes<T>;
  using V = Vec<T>;

 public:
  explicit WarpedRows(const RegistrationArgs& args)
      : args_(args), shape_(args.frames), line_(args.flow.size[3], args.spacing), flows_(4 * line_.length()) {}

  // For each vector of row y, calls weigh(x, its Visibility), and then take(channel, x, its values) for each channel.
  // Lanes past the row's end hold anything. It is quickest to go down one frame after another.
  template <class Weigh, class Take>
  TK_INLINE void read(Index frame, Index y, Weigh&& weigh, Take&& take) {
    const Index node = y / args_.spacing, length = line_.length();
    const T t = T(y % args_.spacing) / T(args_.spacing);
    const T *above = flow_row(frame, node), *below = t == 0 ? above : flow_row(frame, node + 1);
    // Copies that the stores can't alias.
    const PlaneShape<T> shape = shape_;
    const Index channels = args_.frames.size[1], width = args_.frames.size[3], channel_stride = args_.frames.stride[1];
    const T *planes = args_.frames.at<T>(frame), *trust = args_.trust ? args_.trust.at<T>(frame, 0, y) : nullptr;
    const Pair<T> last{T(width - 1), T(args_.frames.size[2] - 1)};
    const T margin = T(args_.margin), floor = T(args_.floor);
    alignas(64) Int<T> offsets[L];

    for (Index x = 0; x < width; x += L) {
      const V dx = lerp(load(above + x), load(below + x), t);
      const V dy = lerp(load(above + length + x), load(below + length + x), t);
      const V trusted = trust ? load(trust + x, 1, width - x) : V{} + T(1);
      weigh(x, Visibility<T, V>({count_from<T>(x) + dx, T(y) + dy}, last, trusted, margin, floor));
      if (__builtin_expect(shape.reaches(dx, dy), true)) {
        const Patches<kRegistrationMode, T> patches(shape, Padding::reflection, y, x, dx, dy, offsets);
        for (Index c = 0; c < channels; ++c) take(c, x, patches.sample(planes + c * channel_stride));
      } else {
        for (Index c = 0; c < channels; ++c) take(c, x, lane_by_lane(frame, c, y, x, dx, dy));
      }
    }
  }

 private:
  // A row of nodes at every pixel: dx, and then dy.
  const T* flow_row(Index frame, Index node) {
    T* row = &flows_[node % 2 * 2 * line_.length()];
    if (const std::pair wanted{frame, node}; std::exchange(held_[node % 2], wanted) != wanted) {
      for (int axis = 0; axis < 2; ++axis) {
        line_.spread(args_.flow.at<T>(frame, axis, node), args_.flow.stride[3], row + axis * line_.length());
      }
    }
    return row;
  }

  __attribute__((noinline, cold)) V lane_by_lane(Index frame, Index channel, Index y, Index x, V dx, V dy) const {
    T lanes[L];
    for (int i = 0; i < L; ++i) {
      const Footprint<kRegistrationMode, T> pixel(args_.frames, Padding::reflection, y, x + i, dx[i], dy[i]);
      lanes[i] = pixel.sample(args_.frames.at<T>(frame, channel));
    }
    return load(lanes);
  }

  const RegistrationArgs& args_;
  const PlaneShape<T> shape_;
  const NodeLine<T> line_;
  const Buffer<T> flows_;
  std::pair<Index, Index> held_[2] = {{-1, -1}, {-1, -1}};
};

}  // namespace turbkern::TK_ISA
