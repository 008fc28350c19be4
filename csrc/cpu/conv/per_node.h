// The route for coarse weights: mix one PSF at each node, so that the convolution's cost doesn't depend on K.
//
// Along x, a node's PSF is applied by FFT to the pixels under that node's triangular window. Along y, the spectra are
// convolved directly, with a PSF that is blended between the nodes above and below.
#pragma once

#include "cpu/conv/columns.h"
#include "cpu/conv/problem.h"
#include "cpu/conv/spectra.h"
#include "cpu/gemm.h"

namespace turbkern::TK_ISA {

template <class T>
struct NodePlan {
  static constexpr int L = kLanes<T>;
  static constexpr Index kLongestWindow = 127;     // pixels; a longer one is cut, to keep its FFT in L1
  static constexpr Index kLongestRun = 32;         // rows; rounding errors grow along a run
  static constexpr Index kTileBytes = 512 * 1024;  // of spectra, to stay in L2

  // A stretch of one node's window along x. A window that padding mirrors has several.
  struct Segment {
    Index node, first;
    std::vector<T> window;
  };
  struct Band {
    Range rows;
    Span nodes;
    std::vector<Run<T>> runs;  // rows and nodes count from the band's first
  };

  const ConvProblem& p;
  const Index window = std::min({2 * p.spacing - 1, p.x.length(), kLongestWindow});
  const Fft<T> fft{smooth_size(ceil_div(window + p.taps - 1, 2))};
  const Index psf_vectors = ceil_div(p.taps * p.taps, L), weight_vectors = ceil_div(p.functions, L);
  const std::vector<Segment> segments = cut_segments();
  const Index group = choose_group();  // segments in a tile
  const std::vector<Band> bands = cut_bands();
  const Index groups = ceil_div(segments.size(), group);
  // Both carry the FFT's normalisation.
  Buffer<Vec<T>> basis{p.basis ? p.functions * psf_vectors : 0};
  Buffer<Vec<T>> transposed_basis{p.basis && p.d_weights ? p.taps * p.taps * weight_vectors : 0};
  std::vector<Turnstile> plane_turns = std::vector<Turnstile>(p.frames * p.channels);
  std::vector<Turnstile> weight_turns = std::vector<Turnstile>(p.frames);
  Turnstile basis_turn;

  explicit NodePlan(const ConvProblem& problem) : p(problem) {
    if (!p.basis) return;
    const Index area = p.taps * p.taps;
    const T scale = T(1) / fft.size();
    for (Index k = 0; k < p.functions; ++k) {
      for (Index v = 0; v < psf_vectors; ++v) {
        basis[k * psf_vectors + v] = load(p.basis.at<T>(k) + v * L, 1, area - v * L) * scale;
      }
    }
    for (Index v = 0; p.d_weights && v < weight_vectors; ++v) {
      StripRows<T> rows;
      rows.width = area;
      for (Index k = v * L; k < std::min((v + 1) * L, p.functions); ++k) rows.row[k % L] = p.basis.at<T>(k);
      const Buffer<Vec<T>> strip(area);
      rows.read(strip.get());
      for (Index e = 0; e < area; ++e) transposed_basis[e * weight_vectors + v] = strip[e] * scale;
    }
  }

  Index tasks() const { return p.frames * groups * bands.size(); }

  // The positions under the segments of one group.
  Range columns(Index first, Index count) const {
    Index end = 0;
    for (Index s = first; s < first + count; ++s)
      end = std::max<Index>(end, segments[s].first + segments[s].window.size());
    return {segments[first].first, end - segments[first].first};
  }

 private:
  std::vector<Segment> cut_segments() const {
    std::vector<Segment> cut;
    std::vector<Index> latest(p.weights.size[3], -1);  // each node's last segment
    auto extend = [&](Index node, Index position, double weight) {
      if (weight == 0) return;
      if (latest[node] < 0 || position - cut[latest[node]].first >= window) {
        latest[node] = cut.size();
        cut.push_back({node, position, {}});
      }
      Segment& segment = cut[latest[node]];
      segment.window.resize(position - segment.first + 1);
      segment.window.back() = weight;
    };
    for (Index position = 0; position < p.x.length(); ++position) {
      extend(p.x.before[position], position, 1 - p.x.fraction(position));
      extend(p.x.after[position], position, p.x.fraction(position));
    }
    return cut;
  }

  // Few enough segments to stay in cache; enough to fill the lanes, and to share the pixels that they overlap on.
  Index choose_group() const {
    auto cost = [&](Index count) {
      const Index total = segments.size(), rest = total % count;
      const Index lanes = total / count * round_up(count * fft.size(), L) + round_up(rest * fft.size(), L);
      return lanes * (1 + 0.1 / count + 2e-5 * count * fft.size() * p.taps);
    };
    Index best = 1;
    for (Index count = 2; count <= 8; ++count) best = cost(count) < cost(best) ? count : best;
    return best;
  }

  std::vector<Band> cut_bands() const {
    const Axis& y = p.y;
    const double row_bytes = 2.0 * group * fft.size() * sizeof(T) * (3 + 2.0 * p.taps / p.spacing);
    const Index most = std::max<Index>(kTileBytes / row_bytes, std::min<Index>(4 * p.spacing, 128));
    const Index height = ceil_div(y.length(), ceil_div(y.length(), most));
    std::vector<Band> cut;
    for (Index row = 0; row < y.length();) {
      if (cut.empty() || cut.back().rows.count >= height) cut.push_back({{row, 0}, {}, {}});
      const Index step = row + 1 < y.length() ? y.centre[row + 1] - y.centre[row] : 0;
      Index count = 1;
      while (count < kLongestRun && row + count < y.length() && y.before[row + count] == y.before[row] &&
             y.centre[row + count] == y.centre[row] + count * step) {
        ++count;
      }
      Band& band = cut.back();
      band.runs.push_back(
          {band.rows.count, count, y.before[row], y.after[row], T(y.fraction(row)), T(step) / p.spacing});
      band.rows.count += count;
      row += count;
    }
    for (Band& band : cut) {
      band.nodes = y.nodes(band.rows.first, band.rows.count);
      for (Run<T>& run : band.runs) run.before -= band.nodes.first, run.after -= band.nodes.first;
    }
    return cut;
  }
};

template <class T>
class NodeWorker {
  static constexpr int L = kLanes<T>;
  using Plan = NodePlan<T>;

 public:
  explicit NodeWorker(Plan& plan) : plan_(plan), p(plan.p) {}

  void operator()(Index task) {
    Index ticket;
    std::tie(frame_, ticket) = p.locate(task, plan_.groups * plan_.bands.size());
    const Index first = ticket % plan_.groups * plan_.group;
    band_ = &plan_.bands[ticket / plan_.groups];
    segments_ = &plan_.segments[first];
    count_ = std::min<Index>(plan_.group, plan_.segments.size() - first);
    const Tile<T> tile(p, band_->rows, plan_.columns(first, count_));

    if (p.d_centre || p.d_surround || p.d_basis) read_weights();
    if (p.d_centre || p.d_surround) mix_psfs();
    if (wants_psfs_) d_psf_spectra_.clear(columns_);
    for (Index c = 0; c < p.channels; ++c) {
      if (p.d_surround || wants_psfs_) analyse<true>(tile.centre, c);
      if (p.d_centre || wants_psfs_) analyse<false>(tile.surround, c);
      convolve();
      Turnstile& turn = plan_.plane_turns[frame_ * p.channels + c];
      if (p.d_centre) {
        synthesise<true>(tile.centre, c);
        turn.pass(ticket, [&] { tile.centre.add(p.d_centre, frame_, c, strips_.get()); });
      } else if (p.d_surround) {
        synthesise<false>(tile.surround, c);
        turn.pass(ticket, [&] { tile.surround.add(p.d_surround, frame_, c, strips_.get()); });
      }
    }
    if (wants_psfs_) synthesise_psfs();
    if (p.d_basis) add_basis_gradient(task);
    if (p.d_weights) add_weight_gradient(ticket);
  }

 private:
  Index nodes() const { return count_ * band_->nodes.width; }
  T* psfs() const { return reinterpret_cast<T*>(psfs_.get()); }
  T* weights() const { return reinterpret_cast<T*>(weights_.get()); }

  // Calls visit(the tile's copy of a weight, its place in `view`).
  template <class Visit>
  void visit_weights(const View& view, Visit&& visit) const {
    const Index stride = view.stride[1], run = stride == 1 ? p.functions : 1;  // Follow the view's memory.
    for (Index first = 0; first < p.functions; first += run) {
      for (Index s = 0; s < count_; ++s) {
        for (Index i = 0; i < band_->nodes.width; ++i) {
          T* own = weights() + (s * band_->nodes.width + i) * plan_.weight_vectors * L + first;
          T* given = view.at<T>(frame_, first, band_->nodes.first + i, segments_[s].node);
          for (Index k = 0; k < run; ++k) visit(own[k], given[k]);
        }
      }
    }
  }

  void read_weights() {
    visit_weights(p.weights, [](T& own, T& weight) { own = weight; });
  }

  // One strip of the rows of a segment's PSFs, which are stacked from the top node down.
  StripRows<T> psf_rows(Index segment, Index strip) const {
    StripRows<T> rows;
    rows.width = round_up(p.taps, L);  // Whole blocks are faster. The extra columns are ignored, or zero.
    Index node = strip * L / p.taps, u = strip * L % p.taps;
    for (int i = 0; i < L && node < band_->nodes.width; ++i) {
      rows.row[i] = psfs() + (segment * band_->nodes.width + node) * plan_.psf_vectors * L + u * p.taps;
      if (++u == p.taps) u = 0, ++node;
    }
    return rows;
  }

  // All that is left of a product with the basis when there is none.
  void normalise(const Buffer<Vec<T>>& from, const Buffer<Vec<T>>& to) const {
    const T scale = T(1) / plan_.fft.size();
    for (Index i = 0; i < nodes() * plan_.psf_vectors; ++i) to[i] = from[i] * scale;
  }

  void mix_psfs() {
    if (p.basis) {
      gemm<T>({weights(), plan_.weight_vectors * L, 1}, plan_.basis.get(), psfs_.get(), nodes(), p.functions,
              plan_.psf_vectors);
    } else {
      normalise(weights_, psfs_);
    }
    Vec<T>* strip = strips_.get();
    for (Index i = 0; i * L < band_->nodes.width * p.taps; ++i) {
      for (Index s = 0; s < count_; ++s) {
        psf_rows(s, i).read(strip);
        transformer_.analyse(s, p.taps, [strip](Index v) { return strip[v]; });
      }
      transformer_.put(count_, psf_spectra_, i);
    }
  }

  void synthesise_psfs() {
    Vec<T>* strip = strips_.get();
    psfs_.clear(nodes() * plan_.psf_vectors + 1);
    strips_.clear(round_up(p.taps, L));
    for (Index i = 0; i * L < band_->nodes.width * p.taps; ++i) {
      transformer_.get(count_, d_psf_spectra_, i);
      for (Index s = 0; s < count_; ++s) {
        transformer_.synthesise(s, p.taps, [strip](Index v, Vec<T> value) { strip[v] = value; });
        psf_rows(s, i).add(strip);
      }
    }
  }

  template <bool Centre>
  void analyse(const Patch<T>& patch, Index channel) {
    for (Index i = 0; i < patch.strips(); ++i) {
      const View& view = Centre ? p.centre : p.surround;
      patch.strip(view, frame_, channel, i).read(strips_.get());
      if (i + 1 < patch.strips()) patch.strip(view, frame_, channel, i + 1).prefetch();
      for (Index s = 0; s < count_; ++s) {
        const T* window = segments_[s].window.data();
        const Index length = segments_[s].window.size();
        const PaddedStrip<T> pixel{strips_.get(), &(Centre ? p.x.centre : p.x.surround)[segments_[s].first],
                                   patch.columns.first};
        if constexpr (Centre) {
          transformer_.analyse(s, length, [=](Index m) { return pixel(m) * window[m]; });
        } else {
          transformer_.analyse(s, length + p.taps - 1, pixel);
        }
      }
      transformer_.put(count_, Centre ? centre_ : surround_, i);
    }
  }

  template <bool Centre>
  void synthesise(const Patch<T>& patch, Index channel) {
    strips_.clear(patch.vectors());
    for (Index i = 0; i < patch.strips(); ++i) {
      patch.strip(Centre ? p.d_centre : p.d_surround, frame_, channel, i).prefetch();
      transformer_.get(count_, Centre ? centre_ : surround_, i);
      for (Index s = 0; s < count_; ++s) {
        const T* window = segments_[s].window.data();
        const Index length = segments_[s].window.size();
        const PaddedStrip<T> pixel{strips_.get() + i * patch.columns.width,
                                   &(Centre ? p.x.centre : p.x.surround)[segments_[s].first], patch.columns.first};
        if constexpr (Centre) {
          transformer_.synthesise(s, length, [=](Index m, Vec<T> value) { pixel(m, value * window[m]); });
        } else {
          transformer_.synthesise(s, length + p.taps - 1, pixel);
        }
      }
    }
  }

  // A plane's derivative replaces its spectra.
  void convolve() {
    for (Index q = 0; q < transformer_.columns(count_); ++q) {
      Complex<T>*centre = centre_.column(q), *surround = surround_.column(q);
      if (wants_psfs_) {
        for (auto& run : band_->runs) correlate_rows<true>(run, centre, surround, p.taps, d_psf_spectra_.column(q));
      }
      if (p.d_centre) {
        for (auto& run : band_->runs) gather_rows<true>(run, psf_spectra_.column(q), p.taps, surround, centre);
      } else if (p.d_surround) {
        std::fill_n(surround, band_->rows.count + p.taps - 1, Complex<T>{});
        for (auto& run : band_->runs) spread_rows<true>(run, psf_spectra_.column(q), p.taps, centre, surround);
      }
    }
  }

  void add_basis_gradient(Index task) {
    gemm<T>({weights(), 1, plan_.weight_vectors * L}, psfs_.get(), d_basis_.get(), p.functions, nodes(),
            plan_.psf_vectors);
    const T scale = T(1) / plan_.fft.size();
    plan_.basis_turn.pass(task, [&] {
      for (Index k = 0; k < p.functions; ++k) {
        for (Index v = 0; v < plan_.psf_vectors; ++v) {
          T* sum = p.d_basis.at<T>(k) + v * L;
          const Index left = p.taps * p.taps - v * L;
          store(sum, load(sum, 1, left) + d_basis_[k * plan_.psf_vectors + v] * scale, left);
        }
      }
    });
  }

  void add_weight_gradient(Index ticket) {
    if (p.basis) {
      gemm<T>({psfs(), plan_.psf_vectors * L, 1}, plan_.transposed_basis.get(), weights_.get(), nodes(),
              p.taps * p.taps, plan_.weight_vectors);
    } else {
      normalise(psfs_, weights_);
    }
    plan_.weight_turns[frame_].pass(ticket, [&] { visit_weights(p.d_weights, [](T& own, T& sum) { sum += own; }); });
  }

  template <class Measure>
  Index largest_band(Measure&& measure) const {
    Index most = 0;
    for (const auto& band : plan_.bands) most = std::max(most, measure(band));
    return most;
  }

  Plan& plan_;
  const ConvProblem& p;
  const bool wants_psfs_ = p.d_weights || p.d_basis;
  const Index rows_ = largest_band([](auto& band) { return band.rows.count; });
  const Index node_rows_ = largest_band([](auto& band) { return band.nodes.width; });
  Transformer<T> transformer_{plan_.fft, plan_.group};
  const Index columns_ = transformer_.columns(plan_.group);
  Spectra<T> centre_{columns_, rows_}, surround_{columns_, rows_ + p.taps - 1};
  Spectra<T> psf_spectra_{columns_, node_rows_ * p.taps};
  Spectra<T> d_psf_spectra_{wants_psfs_ ? columns_ : 0, node_rows_ * p.taps};
  Buffer<Vec<T>> strips_{ceil_div(rows_ + p.taps - 1, L) * (plan_.group * plan_.window + p.taps + L)};
  Buffer<Vec<T>> weights_{plan_.group * node_rows_ * plan_.weight_vectors};  // (nodes, K), or their gradient
  Buffer<Vec<T>> psfs_{plan_.group * node_rows_ * plan_.psf_vectors + 1};    // (nodes, S * S), or their gradient
  Buffer<Vec<T>> d_basis_{p.d_basis ? p.functions * plan_.psf_vectors : 0};

  // The tile in hand.
  Index frame_ = 0, count_ = 0;
  const typename Plan::Band* band_ = nullptr;
  const typename Plan::Segment* segments_ = nullptr;
};

}  // namespace turbkern::TK_ISA
