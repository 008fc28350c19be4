// The route for fine weights: convolve a tile with each basis function in turn, and weight it while it is in cache.
#pragma once

#include "cpu/conv/columns.h"
#include "cpu/conv/problem.h"
#include "cpu/conv/spectra.h"

namespace turbkern::TK_ISA {

// Strip `index` of one (S, S) function of a contiguous basis.
template <class T>
StripRows<T> function_rows(const View& basis, Index k, Index index) {
  StripRows<T> rows;
  rows.width = basis.size[2];
  for (Index i = 0; i < kLanes<T> && index * kLanes<T> + i < basis.size[1]; ++i) {
    rows.row[i] = basis.at<T>(k, index * kLanes<T> + i);
  }
  return rows;
}

template <class T>
struct FunctionPlan {
  static constexpr int L = kLanes<T>;
  static constexpr Index kTileRows = 64;

  const ConvProblem& p;
  const Fft<T> fft{choose_size()};
  const Index columns = fft.size() / L;
  const Index across = ceil_div(p.x.length(), 2 * fft.size() - p.taps + 1), down = ceil_div(p.y.length(), kTileRows);
  const Index width = ceil_div(p.x.length(), across);
  Spectra<T> basis{p.functions * columns, p.taps};  // with the FFT's normalisation
  std::vector<Turnstile> plane_turns = std::vector<Turnstile>(p.frames);
  std::vector<Turnstile> weight_turns = std::vector<Turnstile>(p.frames * p.functions);
  std::vector<Turnstile> basis_turns = std::vector<Turnstile>(p.functions);

  explicit FunctionPlan(const ConvProblem& problem) : p(problem) {
    Transformer<T> transformer(fft, 1);
    const Buffer<Vec<T>> strip(p.taps);
    const T scale = T(1) / fft.size();
    for (Index k = 0; k < p.functions; ++k) {
      for (Index i = 0; i * L < p.taps; ++i) {
        function_rows<T>(p.basis, k, i).read(strip.get());
        transformer.analyse(0, p.taps, [&](Index v) { return strip[v] * scale; });
        transformer.put(1, basis, i, k * columns);
      }
    }
  }

  Index tasks() const { return p.frames * across * down; }

 private:
  // The transform that covers a row with the fewest frequencies, among those that fit in L1.
  Index choose_size() const {
    auto cost = [&](Index size) { return ceil_div(p.x.length(), 2 * size - p.taps + 1) * size; };
    Index best = smooth_size(p.taps / 2 + 1, L);
    for (Index size = best; size <= std::max<Index>(96, 2 * p.taps); size = smooth_size(size + 1, L)) {
      if (cost(size) < cost(best)) best = size;
    }
    return best;
  }
};

// One basis function's weights at every position of a tile, as strips.
template <class T>
class TileWeights {
  static constexpr int L = kLanes<T>;

 public:
  TileWeights(const ConvProblem& problem, Index width) : p(problem), upper_(width + 2), lower_(width + 2) {}

  void move_to(Range rows, Range columns) {
    rows_ = rows, columns_ = columns, nodes_ = p.x.nodes(columns.first, columns.count);
  }

  void read(Index frame, Index k, Vec<T>* to) const {
    const Index* before = &p.x.before[columns_.first];
    for (Index row = 0; row < rows_.count; row += L, to += columns_.count) {
      node_rows(p.weights, frame, k, p.y.before, row).read(upper_.get());
      if (p.spacing == 1) {
        for (Index m = 0; m < columns_.count; ++m) to[m] = upper_[before[m] - nodes_.first];
        continue;
      }
      node_rows(p.weights, frame, k, p.y.after, row).read(lower_.get());
      const Vec<T> down = fractions(row);
      for (Index j = 0; j < nodes_.width; ++j) upper_[j] += (lower_[j] - upper_[j]) * down;
      for (Index m = 0; m < columns_.count; ++m) {
        const Index x = columns_.first + m;
        const Vec<T> left = upper_[before[m] - nodes_.first], right = upper_[p.x.after[x] - nodes_.first];
        to[m] = left + (right - left) * T(p.x.fraction(x));
      }
    }
  }

  // The adjoint of read.
  void add_gradient(Index frame, Index k, const Vec<T>* from) const {
    const Index* before = &p.x.before[columns_.first];
    for (Index row = 0; row < rows_.count; row += L, from += columns_.count) {
      upper_.clear(nodes_.width);
      for (Index m = 0; m < columns_.count; ++m) upper_[before[m] - nodes_.first] += from[m];
      if (p.spacing > 1) {
        for (Index m = 0; m < columns_.count; ++m) {
          const Index x = columns_.first + m;
          const Vec<T> share = from[m] * T(p.x.fraction(x));
          upper_[before[m] - nodes_.first] -= share, upper_[p.x.after[x] - nodes_.first] += share;
        }
        const Vec<T> down = fractions(row);
        for (Index j = 0; j < nodes_.width; ++j) lower_[j] = upper_[j] * down, upper_[j] -= lower_[j];
        node_rows(p.d_weights, frame, k, p.y.after, row).add(lower_.get());
      }
      node_rows(p.d_weights, frame, k, p.y.before, row).add(upper_.get());
    }
  }

 private:
  StripRows<T> node_rows(const View& view, Index frame, Index k, const std::vector<Index>& nodes, Index row) const {
    return StripRows<T>::of(view, frame, k, &nodes[rows_.first + row], rows_.count - row, nodes_);
  }

  Vec<T> fractions(Index row) const {
    Vec<T> down{};
    for (Index i = 0; i < std::min<Index>(L, rows_.count - row); ++i) down[i] = p.y.fraction(rows_.first + row + i);
    return down;
  }

  const ConvProblem& p;
  Buffer<Vec<T>> upper_, lower_;
  Range rows_{}, columns_{};
  Span nodes_;
};

template <class T>
class FunctionWorker {
  static constexpr int L = kLanes<T>;
  using Plan = FunctionPlan<T>;

 public:
  explicit FunctionWorker(Plan& plan) : plan_(plan), p(plan.p) {}

  void operator()(Index task) {
    Index frame, ticket;
    std::tie(frame, ticket) = p.locate(task, plan_.across * plan_.down);
    const Index top = ticket / plan_.across * Plan::kTileRows, left = ticket % plan_.across * plan_.width;
    rows_ = {top, std::min(Plan::kTileRows, p.y.length() - top)};
    columns_ = {left, std::min(plan_.width, p.x.length() - left)};
    const Tile<T> tile(p, rows_, columns_);
    tile_weights_.move_to(rows_, columns_);

    for (Index c = 0; c < p.channels; ++c) read_channel(tile, frame, c);
    if (p.d_centre) d_centre_.clear(p.channels * area_);
    if (p.d_surround) d_surround_.clear(p.channels * plan_.columns);
    for (Index k = 0; k < p.functions; ++k) {
      if (p.d_centre || p.d_surround || p.d_basis) tile_weights_.read(frame, k, weights_.get());
      if (p.d_weights) d_weights_.clear(area_);
      if (p.d_basis) d_function_.clear(plan_.columns);
      for (Index c = 0; c < p.channels; ++c) {
        if (p.d_centre || p.d_weights) convolve_then_weight(tile.centre, k, c);
        if (p.d_surround || p.d_basis) weight_then_convolve(tile.centre, k, c);
      }
      if (p.d_weights) {
        plan_.weight_turns[frame * p.functions + k].pass(
            ticket, [&] { tile_weights_.add_gradient(frame, k, d_weights_.get()); });
      }
      if (p.d_basis) plan_.basis_turns[k].pass(task, [&] { add_basis_gradient(k); });
    }
    plan_.plane_turns[frame].pass(ticket, [&] {
      for (Index c = 0; c < p.channels; ++c) add_channel(tile, frame, c);
    });
  }

 private:
  PaddedStrip<T> centre_strip(const Buffer<Vec<T>>& planes, const Patch<T>& patch, Index c, Index i) const {
    return {&planes[c * area_ + i * patch.columns.width], &p.x.centre[columns_.first], patch.columns.first};
  }

  PaddedStrip<T> surround_strip(const Patch<T>& patch) const {
    return {strip_.get(), &p.x.surround[columns_.first], patch.columns.first};
  }

  void read_channel(const Tile<T>& tile, Index frame, Index c) {
    if (p.centre) tile.centre.read(p.centre, frame, c, &centre_[c * area_]);
    for (Index i = 0; p.surround && i < tile.surround.strips(); ++i) {
      tile.surround.strip(p.surround, frame, c, i).read(strip_.get());
      transformer_.analyse(0, columns_.count + p.taps - 1, surround_strip(tile.surround));
      transformer_.put(1, surround_, i, c * plan_.columns);
    }
  }

  void add_channel(const Tile<T>& tile, Index frame, Index c) {
    if (p.d_centre) tile.centre.add(p.d_centre, frame, c, &d_centre_[c * area_]);
    for (Index i = 0; p.d_surround && i < tile.surround.strips(); ++i) {
      strip_.clear(tile.surround.columns.width);
      transformer_.get(1, d_surround_, i, c * plan_.columns);
      transformer_.synthesise(0, columns_.count + p.taps - 1, surround_strip(tile.surround));
      tile.surround.strip(p.d_surround, frame, c, i).add(strip_.get());
    }
  }

  void convolve_then_weight(const Patch<T>& patch, Index k, Index c) {
    for (Index q = 0; q < plan_.columns; ++q) {
      gather_rows<false>(Run<T>{0, rows_.count}, plan_.basis.column(k * plan_.columns + q), p.taps,
                         surround_.column(c * plan_.columns + q), spectra_.column(q));
    }
    const bool wants_centre = bool(p.d_centre), wants_weights = bool(p.d_weights);
    for (Index i = 0; i < patch.strips(); ++i) {
      const PaddedStrip<T> centre = centre_strip(centre_, patch, c, i), d_centre = centre_strip(d_centre_, patch, c, i);
      Vec<T>*weights = &weights_[i * columns_.count], *d_weights = &d_weights_[i * columns_.count];
      transformer_.get(1, spectra_, i);
      transformer_.synthesise(0, columns_.count, [=](Index m, Vec<T> value) {
        if (wants_centre) d_centre(m, value * weights[m]);
        if (wants_weights) d_weights[m] += value * centre(m);
      });
    }
  }

  void weight_then_convolve(const Patch<T>& patch, Index k, Index c) {
    for (Index i = 0; i < patch.strips(); ++i) {
      const PaddedStrip<T> centre = centre_strip(centre_, patch, c, i);
      const Vec<T>* weights = &weights_[i * columns_.count];
      transformer_.analyse(0, columns_.count, [=](Index m) { return centre(m) * weights[m]; });
      transformer_.put(1, spectra_, i);
    }
    const Run<T> run{0, rows_.count};
    for (Index q = 0; q < plan_.columns; ++q) {
      const Index column = c * plan_.columns + q;
      if (p.d_surround) {
        spread_rows<false>(run, plan_.basis.column(k * plan_.columns + q), p.taps, spectra_.column(q),
                           d_surround_.column(column));
      }
      if (p.d_basis)
        correlate_rows<false>(run, spectra_.column(q), surround_.column(column), p.taps, d_function_.column(q));
    }
  }

  void add_basis_gradient(Index k) {
    const T scale = T(1) / plan_.fft.size();
    for (Index i = 0; i * L < p.taps; ++i) {
      transformer_.get(1, d_function_, i);
      transformer_.synthesise(0, p.taps, [&](Index v, Vec<T> value) { strip_[v] = value * scale; });
      function_rows<T>(p.d_basis, k, i).add(strip_.get());
    }
  }

  Plan& plan_;
  const ConvProblem& p;
  const Index area_ = Plan::kTileRows / L * plan_.width;  // vectors in a tile
  Transformer<T> transformer_{plan_.fft, 1};
  TileWeights<T> tile_weights_{p, plan_.width};
  Buffer<Vec<T>> strip_{plan_.width + p.taps}, weights_{area_}, d_weights_{area_};
  Buffer<Vec<T>> centre_{p.channels * area_}, d_centre_{p.channels * area_};
  Spectra<T> spectra_{plan_.columns, Plan::kTileRows}, d_function_{plan_.columns, p.taps};
  Spectra<T> surround_{p.surround ? p.channels * plan_.columns : 0, Plan::kTileRows + p.taps - 1};
  Spectra<T> d_surround_{p.d_surround ? p.channels * plan_.columns : 0, Plan::kTileRows + p.taps - 1};
  Range rows_{}, columns_{};  // the tile in hand
};

}  // namespace turbkern::TK_ISA
