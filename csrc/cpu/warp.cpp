// warp on the CPU, a tile of all the flows at a time. What it writes must be contiguous.
#include <optional>

#include "cpu/warp/block.h"

namespace turbkern::TK_ISA {
namespace {

constexpr Index kTaskPixels = 2048;    // Less isn't worth a thread.
constexpr Index kMostCells = 1 << 20;  // in a window, over all channels
constexpr Index kCellsPerPixel = 16;   // A larger window costs more to copy than it saves.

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
    const std::optional<Box> box = bound();
    if (!box) return for_each_step(1, [&](Index frame, Index y, Index x, Index) { one_pixel(frame, y, x, d_image); });
    if (args_.out || args_.d_flow) image_.place(args_.image, args_.padding, *box), image_.read(args_.image, image);
    if (d_image) d_image_.place(args_.image, args_.padding, *box), d_image_.clear();
    args_.grad ? blocks<true>(*box) : blocks<false>(*box);
    if (d_image) d_image_.add_to(*d_image);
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
    if (cells > kCellsPerPixel * Z * Z * flows_ * tile_.height * tile_.width) return std::nullopt;
    return Box{Z * tile_.top + top, Z * tile_.left + left, height, width};
  }

  template <bool Backward>
  __attribute__((flatten)) void blocks(const Box box) const {
    const WarpArgs args = args_;  // A copy that the stores can't alias.
    for_each_step(L, [&](Index frame, Index y, Index x, Index count) {
      const Block<M, T> block(args, Backward && args.d_image ? d_image_ : image_, box, frame, y, x, count);
      if (!Backward) block.write_output(image_);
      if (Backward && args.d_flow) block.write_flow_gradient(image_);
      if (Backward && args.d_image) block.spread(d_image_);
    });
  }

  void one_pixel(Index frame, Index y, Index x, Part* d_image) const {
    const WarpPixel<M, T> pixel(args_, frame, y, x);
    if (args_.out) pixel.write_output();
    if (args_.d_flow) pixel.write_flow_gradient();
    if (!d_image || pixel.nowhere) return;
    const Index height = args_.image.size[2], width = args_.image.size[3];
    for (Index c = 0; c < args_.image.size[1]; ++c) {
      const T grad = pixel.grad(c);
      TK_UNROLL
      for (int i = 0; i < pixel.N; ++i) {
        TK_UNROLL
        for (int j = 0; j < pixel.N; ++j) {
          if (!pixel.reads(i, j)) continue;
          d_image->data[(c * height + pixel.rows.source[i]) * width + pixel.columns.source[j]] +=
              grad * pixel.rows.weight[i] * pixel.columns.weight[j];
        }
      }
    }
    for (Index row : pixel.rows.source) {
      if (row != kOutside) d_image->touch(row, row);
    }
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
  const Index widest = std::clamp<Index>(16384 / kZoom<M> / tile_height / channels, 32, 256);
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
