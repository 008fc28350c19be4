// The geometry of a call, which both routes share.
#pragma once

#include <cmath>
#include <tuple>
#include <vector>

#include "cpu/conv/strips.h"
#include "cpu/parallel.h"

namespace turbkern::TK_ISA {

// With no basis, a node's S * S weights are its PSF. Only the per-node route takes that.
inline Index taps_of(const ConvArgs& args) {
  return args.basis ? args.basis.size[1] : std::lround(std::sqrt(args.weights.size[1]));
}

// One axis of the padded planes. Centre position p meets surround positions p to p + taps - 1.
struct Axis {
  std::vector<Index> centre, surround;  // the pixel that each position shows
  std::vector<Index> before, after;     // the nodes either side of each centre position
  Index spacing;

  Axis(const ConvArgs& args, Index size, Index nodes) : spacing(args.spacing) {
    const Index radius = taps_of(args) / 2;
    const Index margin = args.scatter && args.padding != Padding::zeros ? radius : 0;
    for (Index p = -margin; p < size + margin; ++p) {
      centre.push_back(source_index(p, size, args.padding));
      before.push_back(spacing == 1 ? centre.back() : std::min(centre.back() / spacing, std::max<Index>(nodes - 2, 0)));
      after.push_back(spacing == 1 ? centre.back() : std::min(before.back() + 1, nodes - 1));
    }
    for (Index p = -margin - radius; p < size + margin + radius; ++p) {
      surround.push_back(source_index(p, size, args.scatter ? Padding::zeros : args.padding));
    }
  }

  Index length() const { return centre.size(); }
  double fraction(Index p) const { return double(centre[p] - before[p] * spacing) / spacing; }
  Span nodes(Index first, Index count) const {
    const Span low = Span::covering(&before[first], count), high = Span::covering(&after[first], count);
    return {low.first, high.first + high.width - low.first};
  }
};

// Work is cut into tiles of frames. Neighbouring tiles add to the same pixels and nodes, and do so in order.
struct ConvProblem : ConvArgs {
  const View& image = centre ? centre : surround;
  const Index frames = image.size[0], channels = image.size[1], functions = weights.size[1], taps = taps_of(*this);
  const Axis y{*this, image.size[2], weights.size[2]}, x{*this, image.size[3], weights.size[3]};

  const Index abreast;  // frames in progress at once

  // The basis's gradient is summed in the order of the tasks, which therefore mustn't depend on the threads.
  ConvProblem(const ConvArgs& args, int threads) : ConvArgs(args), abreast(args.d_basis ? 1 : threads) {}

  // A task's frame and tile. Each thread tends to keep to one frame, whose pixels are then in its cache.
  std::pair<Index, Index> locate(Index task, Index tiles) const {
    const Index first = task / (abreast * tiles) * abreast, count = std::min(abreast, frames - first);
    return {first + (task - first * tiles) % count, (task - first * tiles) / count};
  }
};

// Positions [first, first + count) of an axis.
struct Range {
  Index first, count;
};

// The two planes' patches that meet in a tile.
template <class T>
struct Tile {
  Patch<T> centre, surround;

  Tile(const ConvProblem& p, Range rows, Range columns)
      : centre{&p.y.centre[rows.first], rows.count, Span::covering(&p.x.centre[columns.first], columns.count)},
        surround{&p.y.surround[rows.first], rows.count + p.taps - 1,
                 Span::covering(&p.x.surround[columns.first], columns.count + p.taps - 1)} {}
};

// Reads padded positions from a strip, or adds to them.
template <class T>
struct PaddedStrip {
  Vec<T>* strip;
  const Index* sources;
  Index first;

  TK_INLINE Vec<T> operator()(Index m) const { return sources[m] == kOutside ? Vec<T>{} : strip[sources[m] - first]; }
  TK_INLINE void operator()(Index m, Vec<T> value) const {
    if (sources[m] != kOutside) strip[sources[m] - first] += value;
  }
};

}  // namespace turbkern::TK_ISA
