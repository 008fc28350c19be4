// warp_sum on the CPU. A task adds one frame after another to some rows, which stay in the cache meanwhile.
#include "cpu/parallel.h"
#include "cpu/registration/warped_rows.h"

namespace turbkern::TK_ISA {
namespace {

constexpr Index kTaskValues = 1 << 16;

template <class T>
class Summer {
 public:
  Summer(const RegistrationArgs& args, Index rows)
      : args_(args),
        rows_(rows),
        channels_(args.frames.size[1]),
        pitch_(round_up(args.frames.size[3], kLanes<T>)),
        warped_(args),
        sums_(rows * (channels_ + 1) * pitch_) {}

  void operator()(Index task) {
    const Index top = task * rows_, rows = std::min(rows_, args_.frames.size[2] - top);
    sums_.clear(rows * (channels_ + 1) * pitch_);
    for (Index frame = 0; frame < args_.frames.size[0]; ++frame) {
      for (Index y = 0; y < rows; ++y) add(frame, top + y, sums(y, 0));
    }
    for (Index c = 0; c <= channels_; ++c) {
      for (Index y = 0; y < rows; ++y) std::copy_n(sums(y, c), args_.frames.size[3], args_.out.at<T>(0, c, top + y));
    }
  }

 private:
  T* sums(Index row, Index channel) const { return &sums_[(row * (channels_ + 1) + channel) * pitch_]; }

  __attribute__((flatten)) void add(Index frame, Index y, T* totals) {
    const Index pitch = pitch_;
    T* count = totals + channels_ * pitch;
    Vec<T> weight{};
    warped_.read(
        frame, y,
        [&](Index x, Visibility<T, Vec<T>> visible) {
          weight = visible.near, store(count + x, load(count + x) + weight);
        },
        [&](Index c, Index x, Vec<T> moved) {
          store(totals + c * pitch + x, load(totals + c * pitch + x) + weight * moved);
        });
  }

  const RegistrationArgs& args_;
  const Index rows_, channels_, pitch_;
  WarpedRows<T> warped_;
  const Buffer<T> sums_;
};

template <class T>
void run(const RegistrationArgs& args, int threads) {
  const Index height = args.frames.size[2], fitting = kTaskValues / (args.out.size[1] * args.out.size[3]);
  const Index rows = round_up(std::min(std::max<Index>(fitting, 16), ceil_div(height, threads)), args.spacing);
  run_workers(ceil_div(height, rows), threads, [&] { return Summer<T>(args, rows); });
}

}  // namespace

void warp_sum(const RegistrationArgs& args, const Launch& launch) {
  (args.frames.dtype == Dtype::float64 ? run<double> : run<float>)(args, launch.threads);
}

}  // namespace turbkern::TK_ISA
