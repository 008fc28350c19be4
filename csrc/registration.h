// The per-pixel and per-node maths of registration, shared by the CPU and the GPU.
//
// T is the type of coordinates and sums. V is T, or a CPU vector of T.
#pragma once

#include <cfloat>

#include "sampling.h"

namespace turbkern {

constexpr Mode kRegistrationMode = Mode::catmull_rom;

template <class V>
struct Pair {
  V x, y;
};

template <class V>
TK_INLINE V dot(Pair<V> a, Pair<V> b) {
  return a.x * b.x + a.y * b.y;
}

// How far a frame counts at a pixel.
template <class T, class V = T>
struct Visibility {
  V seen;  // falls to 0 over the first pixel past the frame's edge
  V near;  // likewise past the margin, and never falls below the floor

  // `at` is where the pixel reads, and `last` the frame's last column and row.
  TK_INLINE Visibility(Pair<V> at, Pair<T> last, V trust, T margin, T floor) {
    const V inside_by = least(least(at.x, last.x - at.x), least(at.y, last.y - at.y)) + T(1);
    seen = fade(inside_by) * trust, near = fade(inside_by + margin) * trust + floor;
  }

 private:
  static TK_INLINE V least(V a, V b) { return a < b ? a : b; }
  static TK_INLINE V fade(V value) { return least(value > T(0) ? value : V{}, V{} + T(1)); }
};

// The channels of flow_equations.
enum Equation { kXX, kYY, kXY, kPullX, kPullY, kMiss, kSlope, kEquations };

// What a pixel adds to the nodes above and below it, when it lies the fraction t of the way between them.
template <class T, class V = T>
struct NodeSums {
  V above[kEquations], below[kEquations];

  TK_INLINE void add(Pair<V> slope, V mismatch, V seen, V near, T t) {
    const V x = seen * slope.x, y = seen * slope.y;
    const V terms[kEquations] = {x * slope.x,      y * slope.y,  x * slope.y,
                                 x * mismatch,     y * mismatch, near * mismatch * mismatch,
                                 dot(slope, slope)};
    TK_UNROLL
    for (int i = 0; i < kEquations; ++i) above[i] += (1 - t) * terms[i], below[i] += t * terms[i];
  }
};

// The sum of a node's weights over the pixels of an axis.
template <class T>
TK_INLINE T node_weight(Index node, Index spacing, Index length) {
  const Index centre = node * spacing, beyond = length - 1 - centre;
  const auto tail = [=](Index from) { return from < spacing ? (spacing - from) * (spacing - from + 1) / 2 : 0; };
  return T(beyond < 0 ? tail(-beyond) : tail(0) - tail(beyond + 1) + (node > 0 ? tail(1) : 0)) / T(spacing);
}

// A symmetric 2 x 2 matrix.
template <class V>
struct Symmetric {
  V xx, yy, xy;

  TK_INLINE Pair<V> operator*(Pair<V> v) const { return {xx * v.x + xy * v.y, yy * v.y + xy * v.x}; }

  // The inverse of a node's own block of the system.
  template <class T>
  TK_INLINE Symmetric preconditioner(T stiffness) const {
    const V a = xx + 4 * stiffness, b = yy + 4 * stiffness;
    const V shrink = T(1) / (a > b ? a : b);  // keeps the determinant in range
    const V inverse = T(1) / (a * shrink * b - xy * shrink * xy);
    return {b * shrink * inverse, a * shrink * inverse, -xy * shrink * inverse};
  }
};

// The gradient of half the squared differences between neighbouring nodes. One that is missing is given as the centre.
template <class V>
TK_INLINE V membrane(V centre, V up, V down, V left, V right) {
  return ((centre - up) + (centre - down)) + ((centre - left) + (centre - right));
}

// A ratio of conjugate gradients' energies, which is 0 once they have reached 0.
template <class T>
TK_INLINE T energy_ratio(T above, T below) {
  constexpr T tiny = T(sizeof(T) == 4 ? FLT_MIN : DBL_MIN);
  return above / (below < tiny ? tiny : below);
}

}  // namespace turbkern
