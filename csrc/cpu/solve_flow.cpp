// solve_flow on the CPU. A task solves one frame, in two passes over its nodes for each step.
#include "cpu/parallel.h"
#include "registration.h"

namespace turbkern::TK_ISA {
namespace {

template <class T>
class Solver {
  static constexpr int L = kLanes<T>;
  using V = Vec<T>;

  // What only a node itself reads, for a vector of nodes. Lanes past a row's end are 0.
  struct Nodes {
    Symmetric<V> curvature, inverse;
    Pair<V> residual, change, solution;
  };

 public:
  explicit Solver(const SolveArgs& args)
      : args_(args),
        height_(args.flow.size[2]),
        width_(args.flow.size[3]),
        vectors_(ceil_div(width_, L)),
        pitch_((vectors_ + 1) * L),
        nodes_(height_ * vectors_),
        directions_(2 * height_ * pitch_ + L) {}

  __attribute__((flatten)) void operator()(Index frame) {
    const T stiffness = *args_.stiffness.at<T>(frame);
    T energy = begin(frame, stiffness), keep = 0, length = 0;
    for (Index step = 0; step < args_.steps; ++step) {
      length = energy_ratio(energy, turn_and_apply(length, keep, stiffness));
      if (step + 1 == args_.steps) break;
      const T before = std::exchange(energy, advance(length));
      keep = energy_ratio(energy, before);
    }
    for (Index y = 0; y < height_; ++y) {
      for (Index x = 0; x < width_; x += L) {
        const Pair<V> solution = at(y, x).solution;
        store(args_.out.at<T>(frame, 0, y, x), solution.x + length * load(direction(y, 0) + x), width_ - x);
        store(args_.out.at<T>(frame, 1, y, x), solution.y + length * load(direction(y, 1) + x), width_ - x);
      }
    }
  }

 private:
  Nodes& at(Index y, Index x) const { return nodes_[y * vectors_ + x / L]; }
  T* direction(Index y, int axis) const { return &directions_[(2 * y + axis) * pitch_ + L]; }

  TK_INLINE V read(const View& view, Index frame, Index channel, Index y, Index x) const {
    return load(view.at<T>(frame, channel, y, x), view.stride[3], width_ - x);
  }

  // Calls body(x, the membrane's gradient) along a row of the direction.
  template <class Body>
  TK_INLINE void for_each_bend(Index y, Body&& body) const {
    const Index width = width_, pitch = pitch_, up = y > 0 ? -2 * pitch : 0, down = y + 1 < height_ ? 2 * pitch : 0;
    const T* row = direction(y, 0);
    for (Index x = 0; x < width; x += L) {
      const IntVec<T> column = lane_numbers<T>() + Int<T>(std::max<Index>(x - width, -2 * L));
      const IntVec<T> has_left = (column < 0) & (lane_numbers<T>() >= Int<T>(x == 0)), has_right = column < -1;
      const auto bend = [&](const T* from) {
        const V centre = load(from);
        return membrane(centre, load(from + up), load(from + down), has_left ? load(from - 1) : centre,
                        has_right ? load(from + 1) : centre);
      };
      body(x, Pair<V>{bend(row + x), bend(row + pitch + x)});
    }
  }

  // Gives the residual's energy. It leaves the flow as the direction, of which the first step keeps nothing.
  T begin(Index frame, T stiffness) const {
    directions_.clear(2 * height_ * pitch_ + L);
    for (Index y = 0; y < height_; ++y) {
      for (int axis = 0; axis < 2; ++axis) {
        for (Index x = 0; x < width_; x += L) store(direction(y, axis) + x, read(args_.flow, frame, axis, y, x));
      }
    }
    double energy = 0;
    for (Index y = 0; y < height_; ++y) {
      V sum{};
      for_each_bend(y, [&](Index x, Pair<V> bend) {
        const auto given = [&](const View& view, Index channel) { return read(view, frame, channel, y, x); };
        const Symmetric<V> curvature{given(args_.curvature, 0), given(args_.curvature, 1), given(args_.curvature, 2)};
        const Pair<V> residual{given(args_.pull, 0) - stiffness * bend.x, given(args_.pull, 1) - stiffness * bend.y};
        const IntVec<T> exists = lane_numbers<T>() < Int<T>(std::min<Index>(width_ - x, L));
        Symmetric<V> inverse = curvature.preconditioner(stiffness);
        inverse = {exists ? inverse.xx : V{}, exists ? inverse.yy : V{}, exists ? inverse.xy : V{}};
        Nodes& nodes = at(y, x);
        nodes.curvature = curvature, nodes.inverse = inverse, nodes.residual = residual,
        nodes.solution = Pair<V>{V{}, V{}};
        sum += dot(residual, inverse * residual);
      });
      energy += sum_lanes<T>(sum);
    }
    return T(energy);
  }

  // Moves `length` along the old direction, takes the new one, and gives the energy of that. The system is applied a
  // row behind, where both neighbours have turned.
  T turn_and_apply(T length, T keep, T stiffness) const {
    const Index width = width_, pitch = pitch_;
    double energy = 0;
    for (Index y = 0; y <= height_; ++y) {
      if (y < height_) {
        T* row = direction(y, 0);
        Nodes* nodes = &at(y, 0);
        for (Index x = 0; x < width; x += L, ++nodes) {
          const Pair<V> old{load(row + x), load(row + pitch + x)}, scaled = nodes->inverse * nodes->residual;
          nodes->solution.x += length * old.x, nodes->solution.y += length * old.y;
          store(row + x, scaled.x + keep * old.x), store(row + pitch + x, scaled.y + keep * old.y);
        }
      }
      if (y == 0) continue;
      const T* row = direction(y - 1, 0);
      Nodes* nodes = &at(y - 1, 0);
      V sum{};
      for_each_bend(y - 1, [&](Index x, Pair<V> bend) {
        const Pair<V> along{load(row + x), load(row + pitch + x)}, pushed = nodes->curvature * along;
        nodes->change = {pushed.x + stiffness * bend.x, pushed.y + stiffness * bend.y};
        sum += dot(along, nodes++->change);
      });
      energy += sum_lanes<T>(sum);
    }
    return T(energy);
  }

  // Gives the new residual's energy.
  T advance(T length) const {
    double energy = 0;
    for (Index y = 0; y < height_; ++y) {
      V sum{};
      for (Nodes *nodes = &at(y, 0), *end = nodes + vectors_; nodes < end; ++nodes) {
        nodes->residual.x -= length * nodes->change.x, nodes->residual.y -= length * nodes->change.y;
        sum += dot(nodes->residual, nodes->inverse * nodes->residual);
      }
      energy += sum_lanes<T>(sum);
    }
    return T(energy);
  }

  const SolveArgs& args_;
  const Index height_, width_, vectors_, pitch_;
  const Buffer<Nodes> nodes_;
  const Buffer<T> directions_;  // Each row's x, then its y, with a vector between them.
};

template <class T>
void run(const SolveArgs& args, int threads) {
  run_workers(args.flow.size[0], threads, [&] { return Solver<T>(args); });
}

}  // namespace

void solve_flow(const SolveArgs& args, const Launch& launch) {
  (args.flow.dtype == Dtype::float64 ? run<double> : run<float>)(args, launch.threads);
}

}  // namespace turbkern::TK_ISA
