// Vectors as wide as the instruction set that this file is compiled for, which TK_ISA names.
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#endif

#include "api.h"

namespace turbkern::TK_ISA {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64, kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32, kRegisters = 16;
#elif defined(__aarch64__)
constexpr int kVectorBytes = 16, kRegisters = 32;
#else
constexpr int kVectorBytes = 16, kRegisters = 16;
#endif

// At least four, so that a vector holds a column of a cubic's taps.
template <class T>
constexpr int kLanes = std::max<int>(4, kVectorBytes / sizeof(T));

template <class T, int N>
struct VectorOf {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};
template <class T>
using Vec = typename VectorOf<T, kLanes<T>>::type;
template <class T>
using Int = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
template <class T>
using IntVec = Vec<Int<T>>;

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

template <class T>
TK_INLINE Vec<T> load(const T* from) {
  Vec<T> v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

template <class T>
TK_INLINE void store(T* to, Vec<T> v) {
  std::memcpy(to, &v, sizeof v);
}

#if defined(__AVX2__) && !defined(__AVX512F__)
TK_INLINE __m256i first_words(Index count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(int(count)), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
#endif

// The first `count` lanes from strided memory, and zeros after them.
template <class T>
TK_INLINE Vec<T> load(const T* from, Index stride, Index count) {
  if (count >= kLanes<T> && stride == 1) return load(from);
  if (count >= kLanes<T> && stride == 0) return *from - Vec<T>{};
#ifdef __AVX512F__
  if (stride == 1) return (Vec<T>)_mm512_maskz_loadu_ps((1u << (count * sizeof(T) / 4)) - 1, from);
#elif defined(__AVX2__)
  if (stride == 1) return (Vec<T>)_mm256_maskload_ps((const float*)from, first_words(count * sizeof(T) / 4));
#endif
  T lanes[kLanes<T>] = {};
  for (Index i = 0; i < std::min<Index>(count, kLanes<T>); ++i) lanes[i] = from[i * stride];
  return load(lanes);
}

template <class T>
TK_INLINE void store(T* to, Vec<T> v, Index count) {
  if (count >= kLanes<T>) return store(to, v);
#ifdef __AVX512F__
  _mm512_mask_storeu_ps(to, (1u << (count * sizeof(T) / 4)) - 1, (__m512)v);
#else
  T lanes[kLanes<T>];
  store(lanes, v);
  std::copy_n(lanes, count, to);
#endif
}

template <class T, class Pick, int... I>
TK_INLINE Vec<T> shuffle(Vec<T> a, Vec<T> b, Pick, std::integer_sequence<int, I...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pick::lane(I, kLanes<T>)...);
#else
  return __builtin_shuffle(a, b, IntVec<T>{Pick::lane(I, kLanes<T>)...});
#endif
}

// Lane i of the result is lane Pick::lane(i, lanes) of a and b laid end to end.
template <class T, class Pick>
TK_INLINE Vec<T> shuffle(Vec<T> a, Vec<T> b, Pick pick) {
  return shuffle<T>(a, b, pick, std::make_integer_sequence<int, kLanes<T>>{});
}

// Of each pair of blocks of D lanes, the first (or the second) of a, then the same of b.
template <int D, bool Second>
struct Blocks {
  static constexpr int lane(int i, int lanes) { return (i & D ? lanes + i - D : i) + (Second ? D : 0); }
};

// The first (or the second) halves of a and b, lane about.
template <bool Second>
struct Zip {
  static constexpr int lane(int i, int lanes) { return i / 2 + i % 2 * lanes + Second * lanes / 2; }
};

// The even (or the odd) lanes of a, then those of b.
template <bool Odd>
struct Unzip {
  static constexpr int lane(int i, int) { return 2 * i + Odd; }
};

// Transposes each N x N block of N vectors.
template <class T, int N = kLanes<T>, int D = N / 2>
TK_INLINE void transpose(Vec<T>* rows) {
  TK_UNROLL
  for (int i = 0; i < N; ++i) {
    if (i & D) continue;
    const Vec<T> a = rows[i], b = rows[i + D];
    rows[i] = shuffle<T>(a, b, Blocks<D, false>{});
    rows[i + D] = shuffle<T>(a, b, Blocks<D, true>{});
  }
  if constexpr (D > 1) transpose<T, N, D / 2>(rows);
}

template <class T, int D = kLanes<T> / 2>
TK_INLINE T sum_lanes(Vec<T> v) {
  if constexpr (D == 0) {
    return v[0];
  } else {
    return sum_lanes<T, D / 2>(v + shuffle<T>(v, v, Blocks<D, true>{}));
  }
}

template <class T, int... I>
TK_INLINE IntVec<T> lane_numbers(std::integer_sequence<int, I...>) {
  return IntVec<T>{I...};
}

template <class T>
TK_INLINE IntVec<T> lane_numbers() {
  return lane_numbers<T>(std::make_integer_sequence<int, kLanes<T>>{});
}

// The same, as numbers of type T from `first` on.
template <class T>
TK_INLINE Vec<T> count_from(Index first) {
  return __builtin_convertvector(lane_numbers<T>(), Vec<T>) + T(first);
}

// Whether any lane is negative, as a comparison's true ones are.
template <class T>
TK_INLINE bool any_negative(IntVec<T> v) {
#if defined(__AVX512F__)
  return sizeof(T) == 4 ? _mm512_movepi32_mask((__m512i)v) : _mm512_movepi64_mask((__m512i)v);
#elif defined(__AVX2__)
  return sizeof(T) == 4 ? _mm256_movemask_ps((__m256)v) : _mm256_movemask_pd((__m256d)v);
#else
#ifdef __SSE2__
  if constexpr (sizeof(T) == 4) return _mm_movemask_ps((__m128)v);
#endif
  return (v[0] | v[1] | v[2] | v[3]) < 0;
#endif
}

// Rounded down. The numbers must fit the lanes.
template <class T>
TK_INLINE IntVec<T> floor_lanes(Vec<T> v) {
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 4)
    return (IntVec<T>)_mm512_maskz_cvt_roundps_epi32(0xffff, v, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
#elif defined(__AVX2__)
  if constexpr (sizeof(T) == 4) return (IntVec<T>)_mm256_cvttps_epi32(_mm256_floor_ps(v));
#endif
  const IntVec<T> whole = __builtin_convertvector(v, IntVec<T>);
  return __builtin_convertvector(whole, Vec<T>) > v ? whole - 1 : whole;
}

// Covers [first, end) with calls of body(start, size), where size is a compile-time constant of at most N.
template <int N, class Body>
TK_INLINE void in_blocks(Index first, Index end, Body&& body) {
  for (; first + N <= end; first += N) body(first, std::integral_constant<int, N>{});
  if constexpr (N > 1) in_blocks<N - 1>(first, end, body);
}

// Uninitialised memory on a cache line's boundary.
template <class Element>
class Buffer {
 public:
  explicit Buffer(Index size) : data_(::operator new(size * sizeof(Element), kAlignment)), size_(size) {}
  // Drops the contents if it has to grow.
  void reserve(Index size) {
    if (size > size_) *this = Buffer(size + size / 4);
  }
  Element* get() const { return static_cast<Element*>(data_.get()); }
  Element& operator[](Index i) const { return get()[i]; }
  void clear(Index count) const { std::memset(data_.get(), 0, count * sizeof(Element)); }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Free {
    void operator()(void* data) const { ::operator delete(data, kAlignment); }
  };
  std::unique_ptr<void, Free> data_;
  Index size_;
};

}  // namespace turbkern::TK_ISA
