// resample on the GPU: down the columns and then along the rows, with a thread for each value that a pass writes.
#include "cuda/common.cuh"

namespace turbkern::cuda {
namespace {

struct Pass {
  View from, to;
  Band band;
};

template <class T, bool Down>
__global__ void __launch_bounds__(kBlock) filter(const Pass args, Index blocks) {
  const int taps = int(args.band.weights.size[1]);
  const Index stride = Down ? args.from.stride[2] : 1;
  for (Index block = blockIdx.x; block < blocks; block += gridDim.x) {
    const Place at(args.to, block);  // its frame counts the planes
    if (at.y >= args.to.size[2] || at.x >= args.to.size[3]) continue;
    const unsigned channels = unsigned(args.to.size[1]), n = unsigned(at.frame) / channels,
                   c = unsigned(at.frame) % channels;
    const Index row = Down ? at.y : at.x, first = *args.band.first.at<Index>(row);
    const T *weights = args.band.weights.at<T>(row),
            *from = args.from.at<T>(n, c, Down ? first : at.y, Down ? at.x : first);
    T sum = 0;
    for (int k = 0; k < taps; ++k) sum += weights[k] * from[k * stride];
    *args.to.at<T>(n, c, at.y, at.x) = sum;
  }
}

template <class T>
void run(const ResampleArgs& args, const Launch& launch) {
  const Index planes = args.out.size[0] * args.out.size[1];
  start(filter<T, true>, Pass{args.image, args.halfway, args.rows}, planes * Place::tiles(args.halfway), launch);
  start(filter<T, false>, Pass{args.halfway, args.out, args.columns}, planes * Place::tiles(args.out), launch);
}

}  // namespace

void resample(const ResampleArgs& args, const Launch& launch) {
  (args.image.dtype == Dtype::float64 ? run<double> : run<float>)(args, launch);
}

}  // namespace turbkern::cuda
