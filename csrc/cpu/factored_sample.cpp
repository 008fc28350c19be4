// factored_sample on the CPU, with a point's features in the lanes. What it writes must be contiguous.
#include "cpu/partial_sums.h"
#include "sampling.h"

namespace turbkern::TK_ISA {
namespace {

constexpr Index kTaskElements = 1 << 15;  // Less isn't worth a thread.

// The features of a point's nodes, a vector at a time.
template <class T>
struct Nodes {
  using Point = FactoredPoint<T>;
  const T* features[Point::kNodes];
  Index plane_stride, line_stride;

  TK_INLINE Nodes(const FactoredArgs& args, const Point& point)
      : plane_stride(args.plane.stride[2]), line_stride(args.line.stride[1]) {
    TK_UNROLL
    for (int i = 0; i < Point::kNodes; ++i) {
      features[i] =
          (i < Point::kCorners ? args.plane.at<T>(0) : args.line.at<T>(0)) + point.offset(i, args.plane, args.line);
    }
  }

  template <bool Dense>
  TK_INLINE void read(Index q, Index count, Vec<T> (&values)[Point::kNodes]) const {
    TK_UNROLL
    for (int i = 0; i < Point::kNodes; ++i) {
      const Index stride = Dense ? 1 : i < Point::kCorners ? plane_stride : line_stride;
      values[i] = load(features[i] + q * stride, stride, count);
    }
  }

  // Calls body(first feature, count, values), with a count that the compiler knows wherever it can.
  template <class Body>
  TK_INLINE void for_each_vector(Index size, Body&& body) const {
    Vec<T> values[Point::kNodes];
    Index q = 0;
    for (; plane_stride == 1 && line_stride == 1 && q + kLanes<T> <= size; q += kLanes<T>) {
      read<true>(q, kLanes<T>, values);
      body(q, kLanes<T>, values);
    }
    for (; q < size; q += kLanes<T>) {
      read<false>(q, size - q, values);
      body(q, size - q, values);
    }
  }
};

template <class T>
__attribute__((flatten)) void forward(const FactoredArgs args, Index first, Index end) {
  const Index features = args.plane.size[2];
  for (Index p = first; p < end; ++p) {
    const FactoredPoint<T> point(args, p);
    T* out = args.out.at<T>(p);
    if (point.nowhere) {
      std::fill_n(out, features, T(NAN));
      continue;
    }
    Nodes<T>(args, point).for_each_vector(features, [&](Index q, Index count, const auto& values) {
      store(out + q, point.value(values), count);
    });
  }
}

template <class T>
__attribute__((flatten)) void backward(const FactoredArgs args, Index first, Index end,
                                       typename PartialSums<T>::Part& d_plane, typename PartialSums<T>::Part& d_line) {
  using Point = FactoredPoint<T>;
  T *const plane_sums = d_plane.data, *const line_sums = d_line.data;
  for (Index p = first; p < end; ++p) {
    const Point point(args, p);
    Vec<T> d_coords[3] = {};
    if (!point.nowhere) {
      d_plane.touch(point.y.before, point.y.after);
      d_line.touch(point.time.before, point.time.after);
      const T* grad = args.grad.at<T>(p);
      Nodes<T>(args, point).for_each_vector(args.plane.size[2], [&](Index q, Index count, const auto& values) {
        Vec<T> d_node[Point::kNodes];
        point.pull_back(values, load(grad + q * args.grad.stride[1], args.grad.stride[1], count), d_node, d_coords);
        TK_UNROLL
        for (int i = 0; i < Point::kNodes; ++i) {
          T* sums = i < Point::kCorners ? plane_sums : line_sums;
          if (!sums) continue;
          sums += point.offset(i, args.d_plane, args.d_line) + q;
          store(sums, load(sums, 1, count) + d_node[i], count);
        }
      });
    }
    for (int axis = 0; args.d_coords && axis < 3; ++axis) *args.d_coords.at<T>(p, axis) = sum_lanes<T>(d_coords[axis]);
  }
}

template <class T>
void run(const FactoredArgs& args, int threads) {
  const Index points = args.coords.size[0], features = args.plane.size[2];
  const Index parts = std::min<Index>(ceil_div(points * features, kTaskElements), args.d_plane ? threads : 8 * threads);
  PartialSums<T> d_plane(static_cast<T*>(args.d_plane.data), 1, args.plane.size[0], args.plane.size[1] * features,
                         parts);
  PartialSums<T> d_line(static_cast<T*>(args.d_line.data), 1, args.line.size[0], features, parts);
  parallel_for(parts, threads, [&](Index part) {
    const Index first = points * part / parts, end = points * (part + 1) / parts;
    args.grad ? backward<T>(args, first, end, d_plane[part], d_line[part]) : forward<T>(args, first, end);
  });
  d_plane.add_up(threads);
  d_line.add_up(threads);
}

}  // namespace

void factored_sample(const FactoredArgs& args, const Launch& launch) {
  (args.plane.dtype == Dtype::float64 ? run<double> : run<float>)(args, launch.threads);
}

}  // namespace turbkern::TK_ISA
