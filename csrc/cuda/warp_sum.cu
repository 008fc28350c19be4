// warp_sum on the GPU: a thread for each pixel, which adds up the frames in registers, a few channels at a time.
#include "cuda/node_flow.cuh"

namespace turbkern::cuda {
namespace {

template <class T, int Channels>
__global__ void __launch_bounds__(kBlock) sum_frames(const RegistrationArgs args, Index blocks) {
  const Index channels = args.frames.size[1];
  for (Index block = blockIdx.x; block < blocks; block += gridDim.x) {
    const Place at(args.out, block);  // its frame counts the groups of channels
    if (at.y >= args.out.size[2] || at.x >= args.out.size[3]) continue;
    const Between<T> row(int(at.y), int(args.spacing)), column(int(at.x), int(args.spacing));
    const Index first = at.frame * Channels;
    T totals[Channels] = {}, count = 0;
    for (Index frame = 0; frame < args.frames.size[0]; ++frame) {
      const WarpedPixel<T> warped(args, frame, int(at.y), int(at.x), row, column);
      count += warped.visible.near;
      TK_UNROLL
      for (int c = 0; c < Channels; ++c)
        totals[c] += warped.visible.near * warped.pixel.sample(args.frames.at<T>(frame, first + c));
    }
    TK_UNROLL
    for (int c = 0; c < Channels; ++c) *args.out.at<T>(0, first + c, at.y, at.x) = totals[c];
    if (first == 0) *args.out.at<T>(0, channels, at.y, at.x) = count;
  }
}

template <class T>
void run(const RegistrationArgs& args, const Launch& launch) {
  const Index channels = args.frames.size[1], tiles = Place::tiles(args.out);
  if (channels % 3 == 0) return start(sum_frames<T, 3>, args, channels / 3 * tiles, launch);
  start(sum_frames<T, 1>, args, channels * tiles, launch);
}

}  // namespace

void warp_sum(const RegistrationArgs& args, const Launch& launch) {
  (args.frames.dtype == Dtype::float64 ? run<double> : run<float>)(args, launch);
}

}  // namespace turbkern::cuda
