// The blurs' route for coarse weights on the GPU. A thread takes R rows of a column against R taps of a column, which
// is R * R products in each channel from 2 R - 1 + R numbers in registers. A warp takes neighbouring columns.
#include "cuda/common.cuh"

namespace turbkern::cuda {
namespace {

constexpr int R = kRunRows;

template <class T>
__device__ T entry(const View& table, int i) {
  return static_cast<const T*>(table.data)[i];
}

// from + count, in one instruction. Left to itself, nvcc spends more on each address than on the products that follow.
template <class T>
__device__ const T* skip(const T* from, int count) {
#ifdef __CUDA_ARCH__
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(from) : "r"(count), "n"(int(sizeof(T))));
  return from;
#else
  return from + count;
#endif
}

// The first `count` of N rows from (y, x) down, in G planes from `plane` on. The rest are 0.
template <class T, int G, int N>
__device__ void read_column(const View& view, Index plane, int y, int x, int count, T (&values)[G][N]) {
  const int pitch = int(view.size[3]);
  TK_UNROLL
  for (int c = 0; c < G; ++c) {
    const T* from = static_cast<const T*>(view.data) + ((plane + c) * view.size[2] + y) * pitch + x;
    TK_UNROLL
    for (int i = 0; i < N; ++i, from = skip(from, pitch)) values[c][i] = i < count ? __ldg(from) : 0;
  }
}

template <class T, int G>
__device__ void write_column(const View& view, Index plane, int y, int x, int count, const T (&values)[G][R]) {
  TK_UNROLL
  for (int c = 0; c < G; ++c) {
    TK_UNROLL
    for (int i = 0; i < R; ++i) {
      if (i < count) static_cast<T*>(view.data)[((plane + c) * view.size[2] + y + i) * view.size[3] + x] = values[c][i];
    }
  }
}

// Rows that lie between the same two nodes.
template <class T>
struct Run {
  int top, rows;
  T down[R];

  __device__ Run(const Cells& y, int top) : top(top), rows(int(entry<Index>(y.run, top))) {
    TK_UNROLL
    for (int r = 0; r < R; ++r) down[r] = r < rows ? entry<T>(y.fraction, top + r) : 0;
  }
};

// A tap of the PSF in one column of pixels: at the node above, and what it gains to the node below.
template <class T>
struct Tap {
  T above, rise;

  __device__ T at(T down) const { return above + down * rise; }
};

// The PSFs of the four nodes around a pixel.
template <class T>
class Corners {
 public:
  __device__ Corners(const PsfArgs& args, Index frame, int y, int x)
      : first_(args.psfs.at<T>(frame, 0, entry<Index>(args.y.before, y), entry<Index>(args.x.before, x))),
        next_tap_(int(args.psfs.size[2] * args.psfs.size[3])),
        taps_(args.taps),
        right_(args.psfs.size[3] > 1),
        below_(args.psfs.size[2] > 1 ? int(args.psfs.size[3]) : 0),
        across_(entry<T>(args.x.fraction, x)) {}

  // Taps (first, v) downwards. Unless they all `Exist`, those off the PSF are 0.
  template <bool Exist, int N>
  __device__ void read(int first, int v, Tap<T> (&taps)[N]) const {
    const T* upper = first_ + (Index(first) * taps_ + v) * next_tap_;
    TK_UNROLL
    for (int i = 0; i < N; ++i, upper = skip(upper, taps_ * next_tap_)) {
      const T *lower = skip(upper, below_), *from[4] = {upper, skip(upper, right_), lower, skip(lower, right_)};
      T corner[4];
      TK_UNROLL
      for (int k = 0; k < 4; ++k) corner[k] = Exist || unsigned(first + i) < unsigned(taps_) ? __ldg(from[k]) : 0;
      const T above = lerp(corner[0], corner[1], across_);
      taps[i] = {above, lerp(corner[2], corner[3], across_) - above};
    }
  }

 private:
  const T* first_;
  int next_tap_, taps_, right_, below_;
  T across_;
};

// Adds what U taps from (u, v) downwards bring to a run.
template <int U, class T, int G>
__device__ void gather_taps(const PsfArgs& args, Index plane, const Run<T>& run, int x, const Corners<T>& corners,
                            int u, int v, T (&sums)[G][R]) {
  T pixels[G][R + U - 1];
  Tap<T> taps[U];
  read_column(args.surround, plane, run.top + u, x + v, run.rows + U - 1, pixels);
  corners.template read<true>(u, v, taps);
  TK_UNROLL
  for (int k = 0; k < U; ++k) {
    TK_UNROLL
    for (int r = 0; r < R; ++r) {
      const T tap = taps[k].at(run.down[r]);
      TK_UNROLL
      for (int c = 0; c < G; ++c) sums[c][r] += tap * pixels[c][k + r];
    }
  }
}

// A view's width, by a number of runs.
TK_INLINE View by_runs(const View& view, Index runs) {
  View grid;
  grid.size[2] = runs, grid.size[3] = view.size[3];
  return grid;
}

// G channels share each blended tap.
template <class T, int G>
__global__ void __launch_bounds__(kBlock, 1) gather(const PsfArgs args, Index blocks) {
  const View grid = by_runs(args.d_centre, args.y.order.size[0]);
  for (Index block = blockIdx.x; block < blocks; block += gridDim.x) {
    const Place at(grid, block);
    if (at.y >= grid.size[2] || at.x >= grid.size[3]) continue;
    const Index plane = at.frame * G;
    const int x = int(at.x);
    const Run<T> run(args.y, int(entry<Index>(args.y.order, int(at.y))));
    const Corners<T> corners(args, plane / args.d_centre.size[1], run.top, x);
    T sums[G][R] = {};
    int u = 0;
    for (; u + R <= args.taps; u += R) {
      TK_ROLLED
      for (int v = 0; v < args.taps; ++v) gather_taps<R>(args, plane, run, x, corners, u, v, sums);
    }
    for (; u < args.taps; ++u) {
      TK_ROLLED
      for (int v = 0; v < args.taps; ++v) gather_taps<1>(args, plane, run, x, corners, u, v, sums);
    }
    write_column(args.d_centre, plane, run.top, x, run.rows, sums);
  }
}

// The transpose. A thread visits every run that reaches its rows, so nothing is atomic.
template <class T, int G>
__global__ void __launch_bounds__(kBlock, 1) spread(const PsfArgs args, Index blocks) {
  const View grid = by_runs(args.d_surround, ceil_div(args.d_surround.size[2], R));
  const int height = int(args.centre.size[2]), width = int(args.centre.size[3]);
  for (Index block = blockIdx.x; block < blocks; block += gridDim.x) {
    const Place at(grid, block);
    if (at.y >= grid.size[2] || at.x >= grid.size[3]) continue;
    const Index plane = at.frame * G, frame = plane / args.centre.size[1];
    const int top = int(at.y) * R, x = int(at.x);
    T sums[G][R] = {};
    for (int y = max(top - args.taps + 1, 0); y < min(top + R, height);) {
      const Run<T> run(args.y, y);
      TK_ROLLED
      for (int v = max(x - width + 1, 0); v < min(args.taps, x + 1); ++v) {
        T pixels[G][R];
        Tap<T> taps[2 * R - 1];
        read_column(args.centre, plane, y, x - v, run.rows, pixels);
        Corners<T>(args, frame, y, x - v).template read<false>(top - y - (R - 1), v, taps);
        TK_UNROLL
        for (int k = 0; k < R; ++k) {
          TK_UNROLL
          for (int r = 0; r < R; ++r) {
            const T tap = taps[r - k + R - 1].at(run.down[k]);
            TK_UNROLL
            for (int c = 0; c < G; ++c) sums[c][r] += tap * pixels[c][k];
          }
        }
      }
      y += run.rows;
    }
    write_column(args.d_surround, plane, top, x, int(args.d_surround.size[2]) - top, sums);
  }
}

// Cells whose rows and columns have the same parities share no corner, and so can add to them at once.
struct Quarter : PsfArgs {
  int first_row, first_column;

  TK_INLINE Index rows() const { return (d_psfs.size[1] - first_row) / 2; }
  TK_INLINE Index columns() const { return (d_psfs.size[2] - first_column) / 2; }
  TK_INLINE Index threads_per_cell() const { return ceil_div(taps, R) * taps; }
  TK_INLINE Index threads() const { return d_psfs.size[0] * rows() * columns() * threads_per_cell(); }
};

// Over a run in one column: the products at R taps from (u, v) downwards, and the same weighted by the rows' fractions.
template <int G, class T>
__device__ void correlate_run(const PsfArgs& args, Index frame, const Run<T>& run, int x, int u, int v, T (&all)[R],
                              T (&lower)[R]) {
  const Index channels = args.centre.size[1];
  TK_ROLLED
  for (Index plane = frame * channels; plane < (frame + 1) * channels; plane += G) {
    T centre[G][R], surround[G][2 * R - 1];
    read_column(args.centre, plane, run.top, x, run.rows, centre);
    read_column(args.surround, plane, run.top + u, x + v, run.rows + min(R, args.taps - u) - 1, surround);
    TK_UNROLL
    for (int r = 0; r < R; ++r) {
      TK_UNROLL
      for (int k = 0; k < R; ++k) {
        T product = centre[0][r] * surround[0][r + k];
        TK_UNROLL
        for (int c = 1; c < G; ++c) product += centre[c][r] * surround[c][r + k];
        all[k] += product, lower[k] += run.down[r] * product;
      }
    }
  }
}

// A thread takes R taps of one cell.
template <class T, int G>
__global__ void __launch_bounds__(kBlock, 1) correlate(const Quarter args, Index blocks) {
  for (Index block = blockIdx.x; block < blocks; block += gridDim.x) {
    const Index thread = block * kBlock + threadIdx.x, cell = thread / args.threads_per_cell();
    if (thread >= args.threads()) continue;
    const int task = int(thread % args.threads_per_cell()), u = task / args.taps * R, v = task % args.taps;
    const Index frame = cell / (args.rows() * args.columns());
    const int i = 2 * int(cell / args.columns() % args.rows()) + args.first_row;
    const int j = 2 * int(cell % args.columns()) + args.first_column;
    T sums[4][R] = {};
    for (int a = int(entry<Index>(args.y.starts, i)); a < entry<Index>(args.y.starts, i + 1); ++a) {
      const Run<T> run(args.y, int(entry<Index>(args.y.order, a)));
      for (int b = int(entry<Index>(args.x.starts, j)); b < entry<Index>(args.x.starts, j + 1); ++b) {
        const int x = int(entry<Index>(args.x.order, b));
        const T right = entry<T>(args.x.fraction, x), left = 1 - right;
        T all[R] = {}, lower[R] = {};
        correlate_run<G>(args, frame, run, x, u, v, all, lower);
        TK_UNROLL
        for (int k = 0; k < R; ++k) {
          sums[0][k] += left * (all[k] - lower[k]), sums[1][k] += right * (all[k] - lower[k]);
          sums[2][k] += left * lower[k], sums[3][k] += right * lower[k];
        }
      }
    }
    TK_UNROLL
    for (int corner = 0; corner < 4; ++corner) {
      T* to = args.d_psfs.at<T>(frame, i + corner / 2, j + corner % 2, u * args.taps + v);
      TK_UNROLL
      for (int k = 0; k < R; ++k) {
        if (u + k < args.taps) to[k * args.taps] += sums[corner][k];
      }
    }
  }
}

template <class T, int G>
void run(const PsfArgs& args, const View& image, const Launch& launch) {
  const Index groups = image.size[0] * image.size[1] / G;
  if (args.d_centre) {
    start(gather<T, G>, args, groups * Place::tiles(by_runs(args.d_centre, args.y.order.size[0])), launch);
  } else if (args.d_surround) {
    const View grid = by_runs(args.d_surround, ceil_div(args.d_surround.size[2], R));
    start(spread<T, G>, args, groups * Place::tiles(grid), launch);
  }
  for (int parities = 0; args.d_psfs && parities < 4; ++parities) {
    const Quarter quarter{args, parities / 2, parities % 2};
    if (quarter.threads() > 0) start(correlate<T, G>, quarter, ceil_div(quarter.threads(), kBlock), launch);
  }
}

template <class T>
void run(const PsfArgs& args, const View& image, const Launch& launch) {
  (image.size[1] % 3 == 0 ? run<T, 3> : image.size[1] % 2 == 0 ? run<T, 2> : run<T, 1>)(args, image, launch);
}

}  // namespace

void psf_conv(const PsfArgs& args, const Launch& launch) {
  const View& image = args.centre ? args.centre : args.surround;
  const Index side = std::max(image.size[2], image.size[3]) + args.taps, nodes = args.psfs.size[2] * args.psfs.size[3];
  if (std::max(2 * side, nodes * args.taps) > INT32_MAX) {
    throw std::length_error("turbkern: CUDA: a blur needs sides under 2**30, and nodes times S under 2**31");
  }
  if (image.dtype == Dtype::float64) return run<double>(args, image, launch);
  run<float>(args, image, launch);
}

}  // namespace turbkern::cuda
