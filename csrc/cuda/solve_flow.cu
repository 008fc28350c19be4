// solve_flow on the GPU: three launches for each step, in which several blocks share each frame.
//
// A dot product is left as one term for each block, and whoever needs it adds those up in the same order. So nothing is
// atomic, and the host never waits.
#include "cuda/common.cuh"
#include "registration.h"

namespace turbkern::cuda {
namespace {

struct Step : SolveArgs {
  int number;
};

enum Vector { kResidual, kDirection, kChange };
constexpr int kDirectionEnergy = 2;  // in `dots`, after the residual's energy at even and at odd steps

// One block's share of a frame.
template <class T>
class Share {
 public:
  __device__ Share(const Step& args, Index block)
      : args_(args),
        parts_(int(args.dots.size[2])),
        part_(int(block % parts_)),
        height_(int(args.flow.size[2])),
        width_(int(args.flow.size[3])),
        frame_(block / parts_),
        stiffness(*args.stiffness.at<T>(frame_)) {}

  // Calls body(y, x) for this thread's nodes.
  template <class Body>
  __device__ void for_each_node(Body&& body) const {
    const unsigned count = height_ * width_;
    for (unsigned i = part_ * kBlock + threadIdx.x; i < count; i += parts_ * kBlock) body(i / width_, i % width_);
  }

  __device__ Pair<T> given(const View& view, int y, int x) const {
    return {*view.at<T>(frame_, 0, y, x), *view.at<T>(frame_, 1, y, x)};
  }
  __device__ Symmetric<T> curvature(int y, int x) const {
    const Pair<T> diagonal = given(args_.curvature, y, x);
    return {diagonal.x, diagonal.y, *args_.curvature.at<T>(frame_, 2, y, x)};
  }
  __device__ Pair<T> precondition(Pair<T> residual, int y, int x) const {
    return curvature(y, x).preconditioner(stiffness) * residual;
  }

  __device__ Pair<T> get(Vector which, int y, int x) const {
    return {vector(which, 0)[y * width_ + x], vector(which, 1)[y * width_ + x]};
  }
  __device__ void set(Vector which, int y, int x, Pair<T> value) const {
    vector(which, 0)[y * width_ + x] = value.x, vector(which, 1)[y * width_ + x] = value.y;
  }
  __device__ void write(int y, int x, Pair<T> value) const {
    *args_.out.at<T>(frame_, 0, y, x) = value.x, *args_.out.at<T>(frame_, 1, y, x) = value.y;
  }

  // The membrane's gradient, of the field read(y, x).
  template <class Read>
  __device__ Pair<T> bend(int y, int x, Read&& read) const {
    const Pair<T> centre = read(y, x), up = read(max(y - 1, 0), x), down = read(min(y + 1, height_ - 1), x);
    const Pair<T> left = read(y, max(x - 1, 0)), right = read(y, min(x + 1, width_ - 1));
    return {membrane(centre.x, up.x, down.x, left.x, right.x), membrane(centre.y, up.y, down.y, left.y, right.y)};
  }

  // Every thread of the block must call these two.
  __device__ void post(int dot, T term) const {
    term = sum_over_block(term);
    if (threadIdx.x == 0) *args_.dots.at<T>(dot, frame_, part_) = term;
  }
  __device__ T total(int dot) const {
    T sum = 0;
    for (int i = threadIdx.x % kWarp; i < parts_; i += kWarp) sum += *args_.dots.at<T>(dot, frame_, i);
    return sum_over_warp(sum);
  }

 private:
  __device__ T* vector(Vector which, int axis) const { return args_.vectors.at<T>(which, frame_, axis); }

  const Step& args_;
  const int parts_, part_, height_, width_;
  const Index frame_;

 public:
  const T stiffness;
};

template <class T>
__device__ Pair<T> moved(Pair<T> from, T length, Pair<T> along) {
  return {from.x + length * along.x, from.y + length * along.y};
}

template <class T>
__global__ void __launch_bounds__(kBlock) begin(const Step args, Index blocks) {
  for (Index block = blockIdx.x; block < blocks; block += gridDim.x) {
    const Share<T> share(args, block);
    T energy = 0;
    share.for_each_node([&](int y, int x) {
      const Pair<T> bend = share.bend(y, x, [&](int i, int j) { return share.given(args.flow, i, j); });
      const Pair<T> residual = moved(share.given(args.pull, y, x), -share.stiffness, bend);
      const Pair<T> direction = share.precondition(residual, y, x);
      share.set(kResidual, y, x, residual), share.set(kDirection, y, x, direction), share.write(y, x, {0, 0});
      energy += dot(residual, direction);
    });
    share.post(0, energy);
  }
}

template <class T>
__global__ void __launch_bounds__(kBlock) apply(const Step args, Index blocks) {
  for (Index block = blockIdx.x; block < blocks; block += gridDim.x) {
    const Share<T> share(args, block);
    T energy = 0;
    share.for_each_node([&](int y, int x) {
      const Pair<T> direction = share.get(kDirection, y, x);
      const Pair<T> bend = share.bend(y, x, [&](int i, int j) { return share.get(kDirection, i, j); });
      const Pair<T> change = moved(share.curvature(y, x) * direction, share.stiffness, bend);
      share.set(kChange, y, x, change);
      energy += dot(direction, change);
    });
    share.post(kDirectionEnergy, energy);
  }
}

// It leaves the preconditioned residual in place of the change.
template <class T>
__global__ void __launch_bounds__(kBlock) advance(const Step args, Index blocks) {
  for (Index block = blockIdx.x; block < blocks; block += gridDim.x) {
    const Share<T> share(args, block);
    const T length = energy_ratio(share.total(args.number % 2), share.total(kDirectionEnergy));
    T energy = 0;
    share.for_each_node([&](int y, int x) {
      share.write(y, x, moved(share.given(args.out, y, x), length, share.get(kDirection, y, x)));
      const Pair<T> residual = moved(share.get(kResidual, y, x), -length, share.get(kChange, y, x));
      const Pair<T> scaled = share.precondition(residual, y, x);
      share.set(kResidual, y, x, residual), share.set(kChange, y, x, scaled);
      energy += dot(residual, scaled);
    });
    share.post(1 - args.number % 2, energy);
  }
}

template <class T>
__global__ void __launch_bounds__(kBlock) turn(const Step args, Index blocks) {
  for (Index block = blockIdx.x; block < blocks; block += gridDim.x) {
    const Share<T> share(args, block);
    const T keep = energy_ratio(share.total(1 - args.number % 2), share.total(args.number % 2));
    share.for_each_node([&](int y, int x) {
      share.set(kDirection, y, x, moved(share.get(kChange, y, x), keep, share.get(kDirection, y, x)));
    });
  }
}

template <class T>
void run(const SolveArgs& args, const Launch& launch) {
  const Index blocks = args.dots.size[1] * args.dots.size[2];
  Step step{args, 0};
  start(begin<T>, step, blocks, launch);
  for (; step.number < args.steps; ++step.number) {
    start(apply<T>, step, blocks, launch);
    start(advance<T>, step, blocks, launch);
    if (step.number + 1 < args.steps) start(turn<T>, step, blocks, launch);
  }
}

}  // namespace

void solve_flow(const SolveArgs& args, const Launch& launch) {
  (args.flow.dtype == Dtype::float64 ? run<double> : run<float>)(args, launch);
}

}  // namespace turbkern::cuda
