// warp on the CPU. What it writes must be contiguous.
//
// A vector holds neighbouring output pixels. Each loads its rows of four taps whole, and small transposes turn those
// into one vector for each tap. Pixels whose taps cross the image's edge are left to the scalar code in sampling.h.
#include "cpu/partial_sums.h"
#include "sampling.h"

namespace turbkern::TK_ISA {
namespace {

constexpr Index kBandRows = 16;      // Every flow visits a band before the next, while its pixels are in cache.
constexpr Index kTaskPixels = 2048;  // Less isn't worth a thread.

// Whether rows of taps are contiguous, and all offsets fit in 32 bits.
bool suits_vectors(const WarpArgs& args) {
  const View& image = args.image;
  constexpr Index limit = 1 << 30;
  return image.stride[3] == 1 && image.size[2] >= 4 && image.size[3] >= 4 &&
         image.size[2] * std::max(image.stride[2], image.size[3]) < limit && args.flow.size[2] < limit &&
         args.flow.size[3] < limit;
}

// One vector of output pixels.
template <Mode M, class T>
class Block {
  static constexpr int L = kLanes<T>, N = Kernel<M>::taps;
  using V = Vec<T>;
  using I = IntVec<T>;

 public:
  TK_INLINE Block(const WarpArgs& args, Index frame, Index y, Index x)
      : args_(args),
        frame_(frame),
        y_(y),
        x_(x),
        count_(std::min<Index>(L, args.flow.size[3] - x)),
        rows_(read(args.flow, 1), I{} + Int<T>(y), args.image.size[2] - N),
        columns_(read(args.flow, 0), lane_numbers<T>() + Int<T>(x), args.image.size[3] - 4),
        inside_(rows_.inside & columns_.inside & (lane_numbers<T>() < Int<T>(count_))) {
    set_offsets(offsets_, args.image.stride[2]);
  }

  // The lanes that this class gets wrong, as bits.
  TK_INLINE unsigned left_over() const { return ~lane_bits<T>(inside_) & ((1u << count_) - 1); }

  TK_INLINE void write_output() const {
    for (Index c = 0; c < args_.image.size[1]; ++c) {
      V values[N][N];
      gather(c, values);
      store(args_.out.at<T>(frame_, c, y_, x_), interpolate(values, rows_.taps.weight, columns_.taps.weight), count_);
    }
  }

  TK_INLINE void write_flow_gradient() const {
    V along_x{}, along_y{};
    for (Index c = 0; c < args_.image.size[1]; ++c) {
      V values[N][N];
      gather(c, values);
      const V grad = read(args_.grad, c);
      along_x += grad * interpolate(values, rows_.taps.weight, columns_.taps.slope);
      along_y += grad * interpolate(values, rows_.taps.slope, columns_.taps.weight);
    }
    store(args_.d_flow.at<T>(frame_, 0, y_, x_), along_x, count_);
    store(args_.d_flow.at<T>(frame_, 1, y_, x_), along_y, count_);
  }

  // Adds to the image's gradient, and widens [low, high] to the first taps' rows.
  TK_INLINE void spread(T* d_image, I& low, I& high) const {
    using Quad = typename VectorOf<T, 4>::type;
    const Index width = args_.image.size[3], area = args_.image.size[2] * width;
    low = inside_ & (rows_.first < low) ? rows_.first : low;
    high = inside_ & (rows_.first > high) ? rows_.first : high;
    alignas(64) Int<T> offsets[L];
    set_offsets(offsets, width);
    V across[4] = {};
    std::copy_n(columns_.taps.weight, N, across);
    transpose<T, 4>(across);
    alignas(64) T quads[4][L], down[N][L];
    TK_UNROLL
    for (int j = 0; j < 4; ++j) store(quads[j], across[j]);
    for (Index c = 0; c < args_.image.size[1]; ++c, d_image += area) {
      const V grad = inside_ ? read(args_.grad, c) : V{};
      TK_UNROLL
      for (int i = 0; i < N; ++i) store(down[i], grad * rows_.taps.weight[i]);
      // Every fourth pixel in turn: a load that partly overlaps a recent store has to wait for it.
      for (int j = 0; j < 4; ++j) {
        TK_UNROLL
        for (int lane = 0; lane < L; lane += 4) {
          Quad weights, sum;
          std::memcpy(&weights, &quads[j][lane], sizeof weights);
          T* corner = d_image + offsets[lane + j];
          TK_UNROLL
          for (int i = 0; i < N; ++i) {
            std::memcpy(&sum, corner + i * width, sizeof sum);
            sum += weights * down[i][lane + j];
            std::memcpy(corner + i * width, &sum, sizeof sum);
          }
        }
      }
    }
  }

 private:
  struct Axis {
    I inside, first;
    Taps<M, T, V> taps;

    TK_INLINE Axis(V shift, I pixel, Index last) : taps(V{}) {
      constexpr T far = 1 << 30;
      inside = (shift > -far) & (shift < far);
      shift = inside ? shift : V{};
      I whole = __builtin_convertvector(shift, I);
      whole = __builtin_convertvector(whole, V) > shift ? whole - 1 : whole;
      const V t = shift - __builtin_convertvector(whole, V);
      first = first_tap<M, T>(pixel + whole, t);
      inside &= (first >= 0) & (first <= Int<T>(last));
      taps = Taps<M, T, V>(t);
    }
  };

  TK_INLINE V read(const View& view, Index channel) const {
    return load(view.at<T>(frame_, channel, y_, x_), view.stride[3], count_);
  }

  // Left-over lanes point at the image's first pixels.
  TK_INLINE void set_offsets(Int<T>* offsets, Index row_stride) const {
    store(offsets, (rows_.first & inside_) * Int<T>(row_stride) + (columns_.first & inside_));
    asm("" : "+m"(*reinterpret_cast<Int<T>(*)[L]>(offsets)));  // Loading a lane is cheaper than extracting it.
  }

  TK_INLINE void gather(Index channel, V (&values)[N][N]) const {
    const T* plane = args_.image.at<T>(args_.image.size[0] == 1 ? 0 : frame_, channel);
    TK_UNROLL
    for (int i = 0; i < N; ++i) {
      V quads[4];
      TK_UNROLL
      for (int j = 0; j < 4; ++j) quads[j] = load_quads(plane + i * args_.image.stride[2], offsets_ + j);
      transpose<T, 4>(quads);
      TK_UNROLL
      for (int j = 0; j < N; ++j) values[i][j] = quads[j];
    }
  }

  const WarpArgs& args_;
  const Index frame_, y_, x_, count_;
  const Axis rows_, columns_;
  const I inside_;
  alignas(64) Int<T> offsets_[L];
};

template <Mode M, class T>
__attribute__((noinline)) void warp_pixel(const WarpArgs& args, Index frame, Index y, Index x,
                                          typename PartialSums<T>::Part* d_image) {
  const WarpPixel<M, T> pixel(args, frame, y, x);
  if (args.out) pixel.write_output();
  if (args.d_flow) pixel.write_flow_gradient();
  if (!d_image || pixel.nowhere) return;
  const Index height = args.image.size[2], width = args.image.size[3];
  for (Index c = 0; c < args.image.size[1]; ++c) {
    const T grad = pixel.grad(c);
    TK_UNROLL
    for (int i = 0; i < pixel.N; ++i) {
      const Index row = pixel.rows.source[i];
      TK_UNROLL
      for (int j = 0; j < pixel.N; ++j) {
        if (!pixel.reads(i, j)) continue;
        d_image->data[(c * height + row) * width + pixel.columns.source[j]] +=
            grad * pixel.rows.weight[i] * pixel.columns.weight[j];
      }
    }
  }
  for (Index row : pixel.rows.source) {
    if (row != kOutside) d_image->touch(row, row);
  }
}

template <Mode M, class T, bool Backward>
void warp_row(const WarpArgs& args, Index frame, Index y, typename PartialSums<T>::Part* d_image) {
  const Index width = args.flow.size[3];
  if (!suits_vectors(args)) {
    for (Index x = 0; x < width; ++x) warp_pixel<M, T>(args, frame, y, x, d_image);
    return;
  }
  IntVec<T> low = IntVec<T>{} + INT32_MAX, high = IntVec<T>{} - Kernel<M>::taps;
  for (Index x = 0; x < width; x += kLanes<T>) {
    const Block<M, T> block(args, frame, y, x);
    if (!Backward) block.write_output();
    if (Backward && args.d_flow) block.write_flow_gradient();
    if (Backward && d_image) block.spread(d_image->data, low, high);
    for (unsigned lanes = block.left_over(); lanes; lanes &= lanes - 1) {
      warp_pixel<M, T>(args, frame, y, x + __builtin_ctz(lanes), d_image);
    }
  }
  for (int i = 0; d_image && i < kLanes<T>; ++i) d_image->touch(low[i], high[i] + Kernel<M>::taps - 1);
}

// A task takes some rows of every flow that reads one image.
template <Mode M, class T>
void run(const WarpArgs& args, int threads) {
  const Index images = args.image.size[0], flows = args.flow.size[0] / images, height = args.flow.size[2];
  const Index most_parts = std::min(height, ceil_div(flows * height * args.flow.size[3], kTaskPixels));
  const Index parts = std::min(most_parts, ceil_div(args.d_image ? threads : 8 * threads, images));
  std::vector<PartialSums<T>> sums;
  for (Index i = 0; args.d_image && i < images; ++i) {
    sums.emplace_back(args.d_image.at<T>(i), args.image.size[1], args.image.size[2], args.image.size[3], parts);
  }
  const auto row = args.grad ? warp_row<M, T, true> : warp_row<M, T, false>;
  parallel_for(images * parts, threads, [&](Index task) {
    const Index image = task / parts, part = task % parts, end = height * (part + 1) / parts;
    auto* d_image = args.d_image ? &sums[image][part] : nullptr;
    for (Index top = height * part / parts; top < end; top += kBandRows) {
      for (Index frame = image * flows; frame < (image + 1) * flows; ++frame) {
        for (Index y = top; y < std::min(top + kBandRows, end); ++y) row(args, frame, y, d_image);
      }
    }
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
