// flow_equations on the GPU. Each thread of a block walks down one column of a frame, with its sums in registers.
// Shared memory carries a row's values to the columns either side, and the columns' sums to their nodes.
#include "cuda/node_flow.cuh"

namespace turbkern::cuda {
namespace {

constexpr int kRows = 48;  // about so many in a block, which also warps a row of cells above its own

// The nodes that a block takes. Its columns hold all their pixels, and one more each side for the slopes.
struct Tiling {
  int rows, columns;
  Index down, across;

  TK_INLINE explicit Tiling(const RegistrationArgs& args)
      : rows(int(ceil_div(kRows, args.spacing))),
        columns(int((kBlock - 1) / args.spacing - 1)),
        down(ceil_div(args.flow.size[2], rows)),
        across(ceil_div(args.flow.size[3], columns)) {}
};

template <class T>
struct Compared {
  T middle = 0, mismatch = 0, seen = 0, near = 0;  // `middle` is halfway between the frame and the reference
};

template <class T>
__device__ Compared<T> compare(const RegistrationArgs& args, Index frame, int y, int x, Between<T> column) {
  const WarpedPixel<T> warped(args, frame, y, x, Between<T>(y, int(args.spacing)), column);
  const T moved = warped.pixel.sample(args.frames.at<T>(frame)),
          mismatch = args.reference.at<T>(frame, 0, y)[x] - moved;
  return {moved + T(0.5) * mismatch, mismatch, warped.visible.seen, warped.visible.near};
}

// From the columns' sums to a row of nodes, the first of which is at column `spacing` of the block.
template <class T>
__device__ void sum_across(const RegistrationArgs& args, const T (&columns)[kEquations][kBlock], Index frame, int node,
                           int first, int count) {
  const int spacing = int(args.spacing);
  for (int task = threadIdx.x; task < kEquations * count; task += kBlock) {
    const int k = task / count, j = task % count;
    const T* centre = &columns[k][(j + 1) * spacing];
    T sum = T(spacing) * centre[0];
    for (int i = 1; i < spacing; ++i) sum += T(spacing - i) * (centre[-i] + centre[i]);
    T total = T(spacing);
    if (k == kMiss) {
      total *=
          node_weight<T>(node, spacing, args.frames.size[2]) * node_weight<T>(first + j, spacing, args.frames.size[3]);
    }
    *args.out.at<T>(frame, k, node, first + j) = sum / total;
  }
}

template <class T>
__global__ void __launch_bounds__(kBlock) sum_at_nodes(const RegistrationArgs args, Index blocks) {
  __shared__ T middles[2][kBlock + 2], columns[kEquations][kBlock];
  const Tiling tiling(args);
  const int spacing = int(args.spacing), height = int(args.frames.size[2]), width = int(args.frames.size[3]);
  for (Index block = blockIdx.x; block < blocks; block += gridDim.x) {
    const Index frame = block / (tiling.down * tiling.across);
    const int top = int(block / tiling.across % tiling.down) * tiling.rows,
              left = int(block % tiling.across) * tiling.columns;
    const int end = min(top + tiling.rows, int(args.flow.size[2])), start = max(top - 1, 0);
    // A column beyond the frame repeats the last, which makes the difference beside it one-sided.
    const int wanted = (left - 1) * spacing + int(threadIdx.x), x = clamp(wanted, 0, width - 1);
    const bool counts = x == wanted && threadIdx.x > 0 && threadIdx.x < kBlock - 1;
    const T across = x > 0 && x < width - 1 ? T(0.5) : T(1);
    const Between<T> column(x, spacing);

    NodeSums<T> sums{};
    int y = start * spacing;
    T above = compare(args, frame, max(y - 1, 0), x, column).middle;
    Compared<T> here = compare(args, frame, y, x, column);
    for (int node = start; node < end; ++node) {
      for (int i = 0; i < spacing && y < height; ++i, ++y) {
        T* row = middles[y % 2] + 1 + threadIdx.x;
        *row = here.middle;
        const Compared<T> below = compare(args, frame, min(y + 1, height - 1), x, column);
        __syncthreads();
        if (counts) {
          const T down = y > 0 && y < height - 1 ? T(0.5) : T(1);
          const Pair<T> slope{across * (row[1] - row[-1]), down * (below.middle - above)};
          sums.add(slope, here.mismatch, here.seen, here.near, T(i) / T(spacing));
        }
        above = here.middle, here = below;
      }
      TK_UNROLL
      for (int k = 0; k < kEquations; ++k) {
        columns[k][threadIdx.x] = sums.above[k];
        sums.above[k] = sums.below[k], sums.below[k] = 0;
      }
      __syncthreads();
      if (node >= top) sum_across(args, columns, frame, node, left, min(tiling.columns, int(args.flow.size[3]) - left));
      __syncthreads();
    }
  }
}

}  // namespace

void flow_equations(const RegistrationArgs& args, const Launch& launch) {
  const Tiling tiling(args);
  const Index blocks = args.frames.size[0] * tiling.down * tiling.across;
  start(args.frames.dtype == Dtype::float64 ? sum_at_nodes<double> : sum_at_nodes<float>, args, blocks, launch);
}

}  // namespace turbkern::cuda
