// A matrix transposition, since torch's is several times slower than the sampling that needs it.
#include "cpu/parallel.h"

namespace turbkern::TK_ISA {
namespace {

constexpr Index kTile = 128;

template <class T>
void run(const View& from, const View& to, int threads) {
  constexpr int L = kLanes<T>;
  const Index rows = from.size[0], columns = from.size[1], across = ceil_div(columns, kTile);
  parallel_for(ceil_div(rows, kTile) * across, threads, [=](Index task) {
    const Index top = task / across * kTile, left = task % across * kTile;
    for (Index y = top; y < std::min(top + kTile, rows); y += L) {
      for (Index x = left; x < std::min(left + kTile, columns); x += L) {
        Vec<T> block[L];
        TK_UNROLL
        for (int i = 0; i < L; ++i) {
          block[i] = y + i < rows ? load(from.at<T>(y + i, x), from.stride[1], columns - x) : Vec<T>{};
        }
        transpose<T>(block);
        TK_UNROLL
        for (int i = 0; i < L; ++i) {
          if (x + i < columns) store(to.at<T>(x + i, y), block[i], rows - y);
        }
      }
    }
  });
}

}  // namespace

// `to` must be contiguous.
void transpose_matrix(const View& from, const View& to, const Launch& launch) {
  (from.dtype == Dtype::float64 ? run<double> : run<float>)(from, to, launch.threads);
}

}  // namespace turbkern::TK_ISA
