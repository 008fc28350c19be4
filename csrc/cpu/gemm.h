// A small matrix product whose operands are already in cache.
#pragma once

#include "cpu/simd.h"

namespace turbkern::TK_ISA {

template <class T>
struct StridedMatrix {
  const T* data;
  Index row_stride, column_stride;
};

// c (rows x width) = a (rows x depth) times b (depth x width). The width counts vectors.
template <class T>
void gemm(StridedMatrix<T> a, const Vec<T>* b, Vec<T>* c, Index rows, Index depth, Index width) {
  in_blocks<kRegisters / 8>(0, width, [&](Index column, auto block_width) {
    in_blocks<6>(0, rows, [&](Index row, auto block_rows) {
      constexpr int M = decltype(block_rows)::value, N = decltype(block_width)::value;
      Vec<T> sums[M][N] = {};
      const T* left = a.data + row * a.row_stride;
      const Vec<T>* right = b + column;
      for (Index k = 0; k < depth; ++k) {
        TK_UNROLL
        for (int i = 0; i < M; ++i) {
          const T factor = left[i * a.row_stride + k * a.column_stride];
          TK_UNROLL
          for (int j = 0; j < N; ++j) sums[i][j] += factor * right[k * width + j];
        }
      }
      TK_UNROLL
      for (int i = 0; i < M; ++i) {
        TK_UNROLL
        for (int j = 0; j < N; ++j) c[(row + i) * width + column + j] = sums[i][j];
      }
    });
  });
}

}  // namespace turbkern::TK_ISA
