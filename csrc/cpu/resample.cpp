// resample on the CPU. A tile is filtered down its columns, transposed, filtered the same way, and transposed back.
// Every weight is then one number for whole vectors, whatever the step and however the weights change near an edge.
#include "cpu/parallel.h"

namespace turbkern::TK_ISA {
namespace {

constexpr Index kTileRows = 32, kTileColumns = 256;  // of the result
constexpr Index kTaskValues = 1 << 14;               // Less isn't worth a thread.

// B vectors of the weighted sum of `taps` lines that lie `pitch` apart.
template <int B, class T>
TK_INLINE void combine(const T* from, Index pitch, const T* weights, Index taps, T* to) {
  Vec<T> sums[B] = {};
  for (Index k = 0; k < taps; ++k, from += pitch) {
    TK_UNROLL
    for (int b = 0; b < B; ++b) sums[b] += weights[k] * load(from + b * kLanes<T>);
  }
  TK_UNROLL
  for (int b = 0; b < B; ++b) store(to + b * kLanes<T>, sums[b]);
}

template <class T>
class TileFilter {
  static constexpr int L = kLanes<T>;

 public:
  explicit TileFilter(const ResampleArgs& args) : args_(args) {}

  void operator()(Index plane, Index top, Index left, Index width) {
    const Index n = plane / args_.out.size[1], c = plane % args_.out.size[1];
    const Index height = std::min(kTileRows, args_.out.size[2] - top), *first = args_.columns.first.at<Index>(left);
    const Index span = first[width - 1] + args_.columns.weights.size[1] - first[0];
    const Index pitch = (ceil_div(span, L) | 1) * L;  // Odd, so that a column's vectors don't share a cache set.
    rows_.reserve(kTileRows * pitch), columns_.reserve(kTileRows * pitch);
    for (Index y = 0; y < height; ++y)
      filter_down(args_.image.at<T>(n, c, 0, first[0]), top + y, span, &rows_[y * pitch]);
    std::fill(&rows_[height * pitch], &rows_[kTileRows * pitch], T(0));
    turn(span, pitch);
    filter_across(left, width, height, args_.out.at<T>(n, c, top, left));
  }

 private:
  void filter_down(const T* from, Index row, Index span, T* to) const {
    const Index pitch = args_.image.stride[2], taps = args_.rows.weights.size[1];
    const T* weights = args_.rows.weights.at<T>(row);
    from += *args_.rows.first.at<Index>(row) * pitch;
    in_blocks<8>(0, span / L, [&](Index i, auto count) __attribute__((always_inline)) {
      combine<count()>(from + i * L, pitch, weights, taps, to + i * L);
    });
    if (const Index x = span / L * L; x < span) {
      Vec<T> sum{};
      for (Index k = 0; k < taps; ++k) sum += weights[k] * load(from + k * pitch + x, 1, span - x);
      store(to + x, sum);
    }
  }

  void turn(Index span, Index pitch) const {
    const T* rows = rows_.get();
    T* columns = columns_.get();
    for (Index x = 0; x < span; x += L) {
      for (Index y = 0; y < kTileRows; y += L) {
        Vec<T> block[L];
        TK_UNROLL
        for (int i = 0; i < L; ++i) block[i] = load(rows + (y + i) * pitch + x);
        transpose<T>(block);
        TK_UNROLL
        for (int i = 0; i < L; ++i) store(columns + (x + i) * kTileRows + y, block[i]);
      }
    }
  }

  void filter_across(Index left, Index width, Index height, T* out) const {
    const Index *first = args_.columns.first.at<Index>(left), taps = args_.columns.weights.size[1];
    const Index pitch = args_.out.stride[2];
    const T *weights = args_.columns.weights.at<T>(left), *columns = columns_.get();
    alignas(64) T sums[L][kTileRows] = {};
    for (Index x = 0; x < width; x += L) {
      for (Index i = 0; i < std::min<Index>(L, width - x); ++i) {
        const T* from = columns + (first[x + i] - first[0]) * kTileRows;
        combine<kTileRows / L>(from, kTileRows, weights + (x + i) * taps, taps, sums[i]);
      }
      for (Index y = 0; y < height; y += L) {
        Vec<T> block[L];
        TK_UNROLL
        for (int i = 0; i < L; ++i) block[i] = load(sums[i] + y);
        transpose<T>(block);
        TK_UNROLL
        for (int i = 0; i < L; ++i) {
          if (y + i < height) store(out + (y + i) * pitch + x, block[i], width - x);
        }
      }
    }
  }

  const ResampleArgs& args_;
  Buffer<T> rows_{0}, columns_{0};
};

template <class T>
void run(const ResampleArgs& args, int threads) {
  const Index planes = args.out.size[0] * args.out.size[1], height = args.out.size[2], width = args.out.size[3];
  const Index strips = ceil_div(height, kTileRows);
  const Index step = round_up(ceil_div(width, ceil_div(width, kTileColumns)), kLanes<T>);
  const Index values = planes * std::max(height * width, args.image.size[2] * args.image.size[3]);
  run_workers(planes * strips, values < kTaskValues ? 1 : threads, [&] {
    return [&, filter = TileFilter<T>(args)](Index task) mutable {
      for (Index x = 0; x < width; x += step) {
        filter(task / strips, task % strips * kTileRows, x, std::min(step, width - x));
      }
    };
  });
}

}  // namespace

void resample(const ResampleArgs& args, const Launch& launch) {
  (args.image.dtype == Dtype::float64 ? run<double> : run<float>)(args, launch.threads);
}

}  // namespace turbkern::TK_ISA
