// warp on the CPU, a tile of all the flows at a time. What it writes must be contiguous.
#include <optional>

#include "cpu/warp/block.h"
#include "cpu/warp/direct.h"

namespace turbkern::TK_ISA {
namespace {

constexpr Index kTaskPixels = 2048;    // Less isn't worth a thread.
constexpr Index kMostCells = 1 << 20;  // in a window, over all channels

// A larger window costs more to copy than it saves. `lanczos` has only single pixels to fall back on.
template <Mode M>
constexpr Index kCellsPerPixel = M == Mode::lanczos ? 128 : 3;

// Only these pay for a window: `lanczos` doubles the image in it, and a cubic's gradient adds whole patches to it.
template <Mode M>
bool uses_windows(const WarpArgs& args) {
  return M == Mode::lanczos || (Kernel<M>::taps == 4 && args.d_image);
}

// The least and the greatest of many coordinates.
template <class T>
struct Extent {
  static constexpr T kFar = 1 << 20;  // Up to here, rounding moves a coordinate by less than a pixel.
  Vec<T> low = Vec<T>{} + kFar, high = Vec<T>{} - kFar, finite{};

  TK_INLINE void include(Vec<T> coordinate, IntVec<T> exists) {
    low = exists & (coordinate < low) ? coordinate : low;
    high = exists & (coordinate > high) ? coordinate : high;
    finite += coordinate - coordinate;
  }

  // The first and the count of the places where a first tap can be, or a count of 0 if they aren't bounded.
  // The first is a multiple of `zoom`, a power of 2.
  std::pair<Index, Index> first_taps(Index zoom) const {
    T least = kFar, most = -kFar;
    for (int i = 0; i < kLanes<T>; ++i) least = std::min<T>(least, low[i]), most = std::max<T>(most, high[i]);
    if (sum_lanes<T>(finite) != 0 || least <= -kFar || most >= kFar) return {0, 0};
    const Index first = Index(std::floor(least - T(1.25))) & -zoom;
    return {first, Index(std::floor(most + T(0.75))) - first + 1};
  }
};

template <Mode M, class T>
class TileWorker {
  static constexpr int L = kLanes<T>, Z = kZoom<M>;
  using Part = typename PartialSums<T>::Part;

 public:
  explicit TileWorker(const WarpArgs& args) : args_(args), flows_(args.flow.size[0] / args.image.size[0]) {}

  void operator()(Index image, Box tile, Part* d_image) {
    first_flow_ = image * flows_, tile_ = tile;
    if constexpr (Kernel<M>::taps >= 4) {
      if (const std::optional<Box> box = uses_windows<M>(args_) ? bound() : std::nullopt) {
        if (args_.out || args_.d_flow) {
          image_.place(args_.image, args_.padding, *box, bool(args_.grad)), image_.read(args_.image, image);
        }
        if (d_image) d_image_.place(args_.image, args_.padding, *box, true), d_image_.clear();
        args_.grad ? backward(*box) : forward(*box);
        if (d_image) d_image_.add_to(*d_image);
        return;
      }
    }
    for_each_step(tile.width, [&](Index frame, Index y, Index x, Index count) {
      if constexpr (M == Mode::lanczos) {
        pixel_by_pixel<M, T>(args_, frame, y, x, count, d_image);
      } else {
        (args_.grad ? warp_row<M, T, true> : warp_row<M, T, false>)(args_, frame, y, x, x + count, d_image);
      }
    });
  }

 private:
  // Calls body(frame, y, x, the pixels left in the row).
  template <class Body>
  TK_INLINE void for_each_step(Index step, Body&& body) const {
    const Box tile = tile_;
    for (Index frame = first_flow_; frame < first_flow_ + flows_; ++frame) {
      for (Index y = tile.top; y < tile.top + tile.height; ++y) {
        for (Index x = 0; x < tile.width; x += step) body(frame, y, tile.left + x, tile.width - x);
      }
    }
  }

  // A box around all first taps, unless the flows are too wild for a window to pay.
  __attribute__((flatten)) std::optional<Box> bound() const {
    Extent<T> across, down;
    const View flow = args_.flow;
    const Vec<T> lanes = __builtin_convertvector(lane_numbers<T>(), Vec<T>);
    for_each_step(L, [&](Index frame, Index y, Index x, Index count) {
      const IntVec<T> exists = lanes < T(count);
      const Vec<T> dx = load(flow.at<T>(frame, 0, y, x), flow.stride[3], count);
      const Vec<T> dy = load(flow.at<T>(frame, 1, y, x), flow.stride[3], count);
      across.include(T(Z) * (dx + (lanes + T(x - tile_.left))), exists);
      down.include(T(Z) * (dy + T(y - tile_.top)), exists);
    });
    const auto [top, height] = down.first_taps(Z);
    const auto [left, width] = across.first_taps(Z);
    const Index cells = height * width;
    if (cells == 0 || cells > kMostCells / args_.image.size[1]) return std::nullopt;
    if (cells > kCellsPerPixel<M> * flows_ * tile_.height * tile_.width) return std::nullopt;
    return Box{Z * tile_.top + top, Z * tile_.left + left, height, width};
  }

  __attribute__((flatten)) void forward(const Box box) const {
    if constexpr (M == Mode::lanczos) {
      // Copies that the stores can't alias.
      const View flow = args_.flow, out = args_.out;
      const PlaneShape<T> shape(box.height + 3, image_.pitch(), image_.pitch());
      const Index stride = image_.plane_stride();
      const T* planes = image_.plane(0);
      alignas(64) Int<T> offsets[L];
      for_each_step(L, [&](Index frame, Index y, Index x, Index count) {
        const auto shift = [&](int axis) { return T(Z) * load(flow.at<T>(frame, axis, y, x), flow.stride[3], count); };
        const Patches<Mode::catmull_rom, T, Z> patches(shape, Padding::border, Z * y - box.top, Z * x - box.left,
                                                       shift(0), shift(1), offsets);
        for (Index c = 0; c < out.size[1]; ++c)
          store(out.at<T>(frame, c, y, x), patches.sample(planes + c * stride), count);
      });
    }
  }

  __attribute__((flatten)) void backward(const Box box) const {
    const WarpArgs args = args_;
    for_each_step(L, [&](Index frame, Index y, Index x, Index count) {
      const Block<M, T> block(args, args.d_image ? d_image_ : image_, box, frame, y, x, count);
      if (args.d_flow) block.write_flow_gradient(image_);
      if (args.d_image) block.spread(d_image_);
    });
  }

  const WarpArgs& args_;
  const Index flows_;  // that read each image
  Window<T, Z> image_, d_image_;
  Index first_flow_ = 0;
  Box tile_{};
};

// A task takes some rows of every flow that reads one image.
template <Mode M, class T>
void run(const WarpArgs& args, int threads) {
  const Index images = args.image.size[0], channels = args.image.size[1], flows = args.flow.size[0] / images;
  const Index height = args.flow.size[2], width = args.flow.size[3];
  // A tile's windows stay in L2. With few flows to share them, a squarer tile copies less margin.
  const Index tile_height = flows < 4 ? 32 : 16;
  const Index widest = uses_windows<M>(args)
                           ? std::clamp<Index>(32768 / (args.grad ? 2 * kZoom<M> : 1) / tile_height / channels, 32, 256)
                           : 2048;
  const Index tile_width = round_up(ceil_div(width, ceil_div(width, widest)), kLanes<T>);
  const Index most_parts = std::min(ceil_div(height, tile_height), ceil_div(flows * height * width, kTaskPixels));
  const Index parts = std::min(most_parts, ceil_div(args.d_image ? threads : 4 * threads, images));

  std::vector<PartialSums<T>> sums;
  for (Index i = 0; args.d_image && i < images; ++i) {
    sums.emplace_back(args.d_image.at<T>(i), channels, args.image.size[2], args.image.size[3], parts);
  }
  run_workers(images * parts, threads, [&] {
    return [&, worker = TileWorker<M, T>(args)](Index task) mutable {
      const Index image = task / parts, part = task % parts;
      const Index first = height * part / parts, rows = height * (part + 1) / parts - first;
      const Index step = ceil_div(rows, ceil_div(rows, tile_height));
      for (Index y = 0; y < rows; y += step) {
        for (Index x = 0; x < width; x += tile_width) {
          const Box tile{first + y, x, std::min(step, rows - y), std::min(tile_width, width - x)};
          worker(image, tile, args.d_image ? &sums[image][part] : nullptr);
        }
      }
    };
  });
  for (PartialSums<T>& sum : sums) sum.add_up(threads);
}

}  // namespace

void warp(const WarpArgs& args, const Launch& launch) {
  with_mode(args.mode, [&](auto mode) {
    constexpr Mode M = decltype(mode)::value;
    (args.image.dtype == Dtype::float64 ? run<M, double> : run<M, float>)(args, launch.threads);
  });
}

}  // namespace turbkern::TK_ISA
