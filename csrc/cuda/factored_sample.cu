// factored_sample on the GPU: a team of up to 32 lanes shares a point, and splits its features.
#include "cuda/common.cuh"

namespace turbkern::cuda {
namespace {

constexpr int kRun = 16;  // consecutive points that one team takes in the backward pass

TK_INLINE int team_size(Index features) {
  int size = 1;
  while (size < kWarp && size < features) size *= 2;
  return size;
}

template <class Stored, class T>
__device__ const Stored* feature(const FactoredArgs& args, const FactoredPoint<T>& point, int node, Index q) {
  const Stored* first = node < FactoredPoint<T>::kCorners ? args.plane.at<Stored>(0, 0, q) : args.line.at<Stored>(0, q);
  return first + point.offset(node, args.plane, args.line);
}

// Q features that one instruction moves.
template <class Stored, int Q>
struct alignas(Q * sizeof(Stored)) Features {
  Stored values[Q];
};

// Whether a view's last axis is made of aligned `Features`.
template <class Stored, int Q>
bool comes_in(const View& view, int axis) {
  bool aligned = reinterpret_cast<std::uintptr_t>(view.data) % sizeof(Features<Stored, Q>) == 0;
  for (int i = 0; i < axis; ++i) aligned &= view.stride[i] % Q == 0;
  return aligned && view.stride[axis] == 1 && view.size[axis] % Q == 0;
}

// A lane takes Q features at a time, and so shares the work of locating its point with fewer others.
template <class T, class Stored, int Q>
__global__ void __launch_bounds__(kBlock) forward(const FactoredArgs args, Index blocks) {
  using Point = FactoredPoint<T>;
  using Run = Features<Stored, Q>;
  const int team = team_size(args.plane.size[2] / Q);
  for (Index block = blockIdx.x; block < blocks; block += gridDim.x) {
    const Index p = block * (kBlock / team) + threadIdx.x / team;
    if (p >= args.coords.size[0]) continue;
    const Point point(args, p);
    for (Index q = threadIdx.x % team * Q; q < args.plane.size[2]; q += team * Q) {
      Run nodes[Point::kNodes], out;
      TK_UNROLL
      for (int i = 0; i < Point::kNodes; ++i)
        nodes[i] = *reinterpret_cast<const Run*>(feature<Stored>(args, point, i, q));
      TK_UNROLL
      for (int k = 0; k < Q; ++k) {
        T values[Point::kNodes];
        TK_UNROLL
        for (int i = 0; i < Point::kNodes; ++i) values[i] = T(nodes[i].values[k]);
        out.values[k] = Stored(point.nowhere ? T(NAN) : point.value(values));
      }
      *reinterpret_cast<Run*>(args.out.at<Stored>(p, q)) = out;
    }
  }
}

template <class T, class Stored, int Q = 16 / sizeof(T)>
void start_forward(const FactoredArgs& args, const Launch& launch) {
  if constexpr (Q > 1) {
    if (!(comes_in<Stored, Q>(args.plane, 2) && comes_in<Stored, Q>(args.line, 1) &&
          comes_in<Stored, Q>(args.out, 1))) {
      return start_forward<T, Stored, 1>(args, launch);
    }
  }
  start(forward<T, Stored, Q>, args, ceil_div(args.coords.size[0], kBlock / team_size(args.plane.size[2] / Q)), launch);
}

// Consecutive points mostly share their nodes, above all on the line. Their terms wait here until the node changes.
template <class T>
struct PendingSum {
  Index offset = -1;
  T sum = 0;

  __device__ void flush(const AtomicSum<T>& total) const {
    if (offset >= 0) total.add(offset, sum);
  }
  __device__ void add(const AtomicSum<T>& total, Index to, T term) {
    if (to != offset) flush(total), offset = to, sum = 0;
    sum += term;
  }
};

template <class T, class Stored>
__global__ void __launch_bounds__(kBlock, 2) backward(const FactoredArgs args, Index blocks) {
  using Point = FactoredPoint<T>;
  const Index points = args.coords.size[0], features = args.plane.size[2];
  const int team = team_size(features), member = threadIdx.x % team;
  const AtomicSum<T> d_plane(args.d_plane, args.d_plane_scale), d_line(args.d_line, args.d_line_scale);
  // Every lane makes every turn of these loops, because they shuffle.
  for (Index block = blockIdx.x; block < blocks; block += gridDim.x) {
    const Index first = (block * (kBlock / team) + threadIdx.x / team) * kRun;
    for (Index q = member; q - member < features; q += team) {
      PendingSum<T> pending[Point::kNodes];
      for (Index p = first; p < first + kRun; ++p) {
        const Point point(args, p < points ? p : 0);
        T d_coords[3] = {};
        if (p < points && q < features && !point.nowhere) {
          T values[Point::kNodes], d_node[Point::kNodes];
          TK_UNROLL
          for (int i = 0; i < Point::kNodes; ++i) values[i] = T(*feature<Stored>(args, point, i, q));
          point.pull_back(values, T(*args.grad.at<Stored>(p, q)), d_node, d_coords);
          TK_UNROLL
          for (int i = 0; i < Point::kNodes; ++i) {
            if (i < Point::kCorners ? !args.d_plane : !args.d_line) continue;
            const Index offset = point.offset(i, args.d_plane, args.d_line) + q;
            pending[i].add(i < Point::kCorners ? d_plane : d_line, offset, d_node[i]);
          }
        }
        if (!args.d_coords) continue;
        TK_UNROLL
        for (int axis = 0; axis < 3; ++axis) {
          for (int step = team / 2; step > 0; step /= 2) {
            d_coords[axis] += __shfl_xor_sync(kWholeWarp, d_coords[axis], step);
          }
          if (member > 0 || p >= points) continue;
          T* sum = args.d_coords.at<T>(p, axis);
          *sum = q == 0 ? d_coords[axis] : *sum + d_coords[axis];
        }
      }
      TK_UNROLL
      for (int i = 0; i < Point::kNodes; ++i) pending[i].flush(i < Point::kCorners ? d_plane : d_line);
    }
  }
}

}  // namespace

void factored_sample(const FactoredArgs& args, const Launch& launch) {
  const Index points = args.coords.size[0], teams = kBlock / team_size(args.plane.size[2]);
  with_dtype(args.plane.dtype, [&](auto sum, auto stored) {
    using T = decltype(sum);
    using Stored = decltype(stored);
    if (args.grad) {
      start(backward<T, Stored>, args, ceil_div(points, teams * kRun), launch);
    } else {
      start_forward<T, Stored>(args, launch);
    }
  });
}

}  // namespace turbkern::cuda
