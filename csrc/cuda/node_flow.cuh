// A frame's pixel under a flow that is given at nodes.
#pragma once

#include "cuda/common.cuh"
#include "registration.h"

namespace turbkern::cuda {

// Where a pixel lies between the nodes of an axis.
template <class T>
struct Between {
  int before, after;
  T t;

  __device__ Between(int pixel, int spacing) : before(pixel / spacing) {
    const int past = pixel - before * spacing;
    after = before + (past > 0), t = T(past) / T(spacing);
  }
};

template <class T>
struct WarpedPixel {
  const Pair<T> shift;
  const Footprint<kRegistrationMode, T> pixel;
  const Visibility<T> visible;

  __device__ WarpedPixel(const RegistrationArgs& args, Index frame, int y, int x, Between<T> row, Between<T> column)
      : shift{flow(args.flow, frame, 0, row, column), flow(args.flow, frame, 1, row, column)},
        pixel(args.frames, Padding::reflection, y, x, shift.x, shift.y),
        visible({T(x) + shift.x, T(y) + shift.y}, {T(args.frames.size[3] - 1), T(args.frames.size[2] - 1)},
                args.trust ? args.trust.at<T>(frame, 0, y)[x] : T(1), T(args.margin), T(args.floor)) {}

 private:
  static __device__ T flow(const View& nodes, Index frame, int axis, Between<T> row, Between<T> column) {
    const auto along = [&](int i) {
      return lerp(*nodes.at<T>(frame, axis, i, column.before), *nodes.at<T>(frame, axis, i, column.after), column.t);
    };
    return lerp(along(row.before), along(row.after), row.t);
  }
};

}  // namespace turbkern::cuda
