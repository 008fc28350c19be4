// flow_equations on the CPU. A task goes down one frame, and holds only the pixels between two rows of nodes.
#include "cpu/parallel.h"
#include "cpu/registration/warped_rows.h"

namespace turbkern::TK_ISA {
namespace {

constexpr Index kFewestRows = 32;  // in a task, which also warps a row of cells above its own

template <class T>
class Walker {
  static constexpr int L = kLanes<T>;
  using V = Vec<T>;

 public:
  Walker(const RegistrationArgs& args, Index parts)
      : args_(args),
        parts_(parts),
        height_(args.frames.size[2]),
        width_(args.frames.size[3]),
        warped_(args),
        line_(args.flow.size[3], args.spacing),
        pitch_(line_.length()),
        ring_((args.spacing + 2) * kRows * pitch_),
        sums_(2 * kEquations * pitch_),
        shares_(pitch_),
        rows_(args.spacing + 2) {
    ring_.clear((args.spacing + 2) * kRows * pitch_), shares_.clear(pitch_);
    for (Index j = 0; j < args.flow.size[3]; ++j) shares_[j] = 1 / node_weight<T>(j, args.spacing, width_);
  }

  void operator()(Index task) {
    const Index frame = task / parts_, part = task % parts_, nodes = args_.flow.size[2], spacing = args_.spacing;
    const Index first = nodes * part / parts_, end = nodes * (part + 1) / parts_, start = std::max<Index>(first - 1, 0);
    sums_.clear(2 * kEquations * pitch_);
    Index ready = std::max<Index>(start * spacing - 1, 0);
    for (Index node = start; node < end; ++node) {
      const Index top = node * spacing, rows = std::clamp<Index>(height_ - top, 0, spacing);
      for (; ready < std::min(top + spacing + 1, height_); ++ready) compare(frame, ready);
      sum_down(top, rows);
      if (node >= first) sum_across(frame, node);
    }
  }

 private:
  enum Row { kMiddle, kMismatch, kSeen, kNear, kRows };  // `middle` is halfway between the frame and the reference

  T* ring(Index y) const { return &ring_[y % (args_.spacing + 2) * kRows * pitch_ + L]; }

  __attribute__((flatten)) void compare(Index frame, Index y) {
    const Index pitch = pitch_, width = width_;
    const T* reference = args_.reference.at<T>(frame, 0, y);
    T* row = ring(y);
    warped_.read(
        frame, y,
        [&](Index x, Visibility<T, V> visible) {
          store(row + kSeen * pitch + x, visible.seen), store(row + kNear * pitch + x, visible.near);
        },
        [&](Index, Index x, V moved) {
          const V mismatch = load(reference + x, 1, width - x) - moved;
          store(row + kMismatch * pitch + x, mismatch), store(row + x, moved + T(0.5) * mismatch);
        });
    // Continued in a straight line, so that a central difference at either end is the one-sided one.
    const Index inwards = width > 1;
    row[-1] = 2 * row[0] - row[inwards], row[width] = 2 * row[width - 1] - row[width - 1 - inwards];
  }

  // Completes the columns' sums for the nodes at row `top`, and begins those of the next.
  __attribute__((flatten)) void sum_down(Index top, Index count) {
    for (Index i = 0; i < count + 2; ++i) rows_[i] = ring(std::clamp<Index>(top + i - 1, 0, height_ - 1));
    const Index pitch = pitch_, width = width_, first_inner = top == 0, end_inner = height_ - 1 - top;
    const T step = 1 / T(args_.spacing), *const *rows = rows_.data();
    T *above = sums_.get(), *below = above + kEquations * pitch;
    for (Index x = 0; x < width; x += L) {
      NodeSums<T, V> sums;
      TK_UNROLL
      for (int k = 0; k < kEquations; ++k) sums.above[k] = load(below + k * pitch + x), sums.below[k] = V{};
      for (Index i = 0; i < count; ++i) {
        const T* at = rows[i + 1] + x;
        const T down = i >= first_inner && i < end_inner ? T(0.5) : T(1);
        const Pair<V> slope{T(0.5) * (load(at + 1) - load(at - 1)), down * (load(rows[i + 2] + x) - load(rows[i] + x))};
        sums.add(slope, load(at + kMismatch * pitch), load(at + kSeen * pitch), load(at + kNear * pitch), T(i) * step);
      }
      TK_UNROLL
      for (int k = 0; k < kEquations; ++k) {
        store(above + k * pitch + x, sums.above[k]), store(below + k * pitch + x, sums.below[k]);
      }
    }
  }

  void sum_across(Index frame, Index node) const {
    const Index nodes = args_.flow.size[3];
    const T share = 1 / node_weight<T>(node, args_.spacing, height_);
    for (int k = 0; k < kEquations; ++k) {
      const T* sums = line_.collect(&sums_[k * pitch_], width_);
      T* out = args_.out.at<T>(frame, k, node);
      for (Index j = 0; j < nodes; j += L) {
        store(out + j, k == kMiss ? load(sums + j) * load(&shares_[j]) * share : load(sums + j), nodes - j);
      }
    }
  }

  const RegistrationArgs& args_;
  const Index parts_, height_, width_;
  WarpedRows<T> warped_;
  const NodeLine<T> line_;
  const Index pitch_;
  const Buffer<T> ring_, sums_, shares_;
  std::vector<const T*> rows_;
};

template <class T>
void run(const RegistrationArgs& args, int threads) {
  const Index frames = args.frames.size[0];
  const Index most = std::min(args.flow.size[2], ceil_div(args.frames.size[2], kFewestRows));
  const Index parts = threads == 1 ? 1 : std::min(most, ceil_div(4 * threads, frames));
  run_workers(frames * parts, threads, [&] { return Walker<T>(args, parts); });
}

}  // namespace

void flow_equations(const RegistrationArgs& args, const Launch& launch) {
  (args.frames.dtype == Dtype::float64 ? run<double> : run<float>)(args, launch.threads);
}

}  // namespace turbkern::TK_ISA
