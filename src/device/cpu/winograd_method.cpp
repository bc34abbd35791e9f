#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "device/cpu/matrix_product.hpp"
#include "device/cpu/method.hpp"
#include "device/cpu/winograd_transforms.hpp"

// Tiles and filters are transformed into squares. Summed over the channels, or over the tiles for
// the weight gradient, each place in the square is a matrix product.
namespace lockstep::device::cpu {
namespace {

/// A matrix for each place. A spare row keeps them out of step in the cache.
template <class Float>
struct Matrices {
  Float* values;
  Index rows;
  Index columns;

  Index stride() const { return padded_stride(columns); }
  Index step() const { return (rows + 1) * stride(); }
  Float* row(Index index) const { return values + index * stride(); }
  /// One row of every matrix.
  template <int Side, class As = Float>
  Square<As, Side> square(Index index) const {
    return Square<As, Side>::evenly(row(index), step());
  }
  Factor factor(bool transposed = false) const { return {values, stride(), transposed, step()}; }
};

Index tiles_in(const ConvShape& shape, Index side) {
  return shape.samples * ceil_div(shape.height, side) * ceil_div(shape.width, side);
}

template <class Scheme>
class Winograd final : public Method {
 public:
  Winograd(ConvPass pass, const ConvShape& shape)
      : pass_(pass),
        shape_(shape),
        tiles_(tiles_in(shape, kSide)),
        blocks_(ceil_div(tiles_, Scheme::kTilesInBlock)),
        filter_parts_(of_weight() ? ceil_div(shape.out_channels, kFiltersInPiece) : 1),
        channel_parts_(of_weight() ? ceil_div(shape.in_channels, kChannelsInPiece) : 1),
        zeros_(std::max(shape.in_channels, shape.out_channels)) {}

  std::string name() const override { return fmt::format("Winograd {0}x{0}", kSide); }
  Index pieces() const override { return of_weight() ? filter_parts_ * channel_parts_ : blocks_; }

  std::size_t scratch_bytes() const override {
    const Index rows = ceil_div(tiles_, blocks_);
    const Index filters = filters_of(0).size();
    const Index channels = channels_of(0).size();
    const Index sums = of_weight() ? floats_for(filters, channels) : 0;
    return (product_scratch(rows, filters, channels) + floats_for(rows, channels) +
            floats_for(rows, filters) + sums) *
           sizeof(float);
  }

  void run(Index piece, const LaneOperands& operands) const override {
    if (of_weight()) return weight_gradient(filters_of(piece), channels_of(piece), operands);
    convolve(even_part(tiles_, blocks_, piece), operands);
  }

  Index packed_weight_size() const override {
    return of_weight() ? 0 : floats_for(shape_.out_channels, shape_.in_channels);
  }

  // The data gradient is a convolution with the filter turned half round.
  void repack(const Queue& queue, const float* source, float* target) const override {
    const Index channels = shape_.in_channels;
    const Matrices<float> packed{target, shape_.out_channels, channels};
    const bool turned = pass_ == ConvPass::data_gradient;
#pragma omp parallel for num_threads(queue.threads)
    for (Index filter = 0; filter < shape_.out_channels; ++filter) {
      auto taps = Square<const float, 3>::evenly(source + filter * 9 * channels, channels);
      if (turned) std::ranges::reverse(taps.elements);
      transform_square<Scheme::filter>(channels, taps, packed.template square<kSpan>(filter));
    }
  }

 private:
  static constexpr int kSide = Scheme::kSide;
  /// The side of a transformed square, and of the input that a tile depends on.
  static constexpr int kSpan = kSide + 2;
  static constexpr int kPlaces = kSpan * kSpan;
  static constexpr Index kFiltersInPiece = 256;
  static constexpr Index kChannelsInPiece = 128;

  static Index floats_for(Index rows, Index columns) {
    return kPlaces * Matrices<float>{nullptr, rows, columns}.step();
  }
  static Matrices<float> take(float*& scratch, Index rows, Index columns) {
    return {std::exchange(scratch, scratch + floats_for(rows, columns)), rows, columns};
  }
  static Product product_in(const Matrices<float>& out, bool accumulates = false) {
    return {out.values, out.stride(), out.rows, out.columns, accumulates, kPlaces, out.step()};
  }

  bool of_weight() const { return pass_ == ConvPass::weight_gradient; }

  static Range whole_packs(Index count, Index parts, Index part) {
    const Index pack = count % (2 * kWide) == 0 ? 2 * kWide : kWide;
    const Range packs = even_part(count / pack, parts, part);
    return {packs.begin * pack, packs.end * pack};
  }
  Range filters_of(Index piece) const {
    return whole_packs(shape_.out_channels, filter_parts_, piece / channel_parts_);
  }
  Range channels_of(Index piece) const {
    return whole_packs(shape_.in_channels, channel_parts_, piece % channel_parts_);
  }

  /// The N x N pixels centred on a tile, with `outside` for those beyond an edge.
  template <int N, class Float>
  Square<Float, N> pixels_of(Index tile, Float* images, Index channels, Float* outside) const {
    const Index across = ceil_div(shape_.width, kSide);
    const Index down = ceil_div(shape_.height, kSide);
    const Index sample = tile / across / down;
    const Index top = tile / across % down * kSide - (N - kSide) / 2;
    const Index left = tile % across * kSide - (N - kSide) / 2;
    Square<Float, N> pixels;
    Float** pixel = pixels.elements.data();
    for (Index y = top; y < top + N; ++y) {
      for (Index x = left; x < left + N; ++x) {
        const bool inside = y >= 0 && y < shape_.height && x >= 0 && x < shape_.width;
        *pixel++ = inside ? images + ((sample * shape_.height + y) * shape_.width + x) * channels
                          : outside;
      }
    }
    return pixels;
  }

  /// Transforms N x N pixels for each tile, in as many channels from `images` on as `out` holds.
  template <int N, auto step>
  void spread(const float* images, Index channels, Range tiles, const Matrices<float>& out) const {
    for (Index row = 0; row < tiles.size(); ++row) {
      const auto pixels = pixels_of<N>(tiles.begin + row, images, channels, zeros_.data());
      transform_square<step>(out.columns, pixels, out.template square<kSpan>(row));
    }
  }

  void convolve(Range tiles, const LaneOperands& operands) const {
    const bool forward = pass_ == ConvPass::forward;
    const Matrices<const float> weight{operands.second, shape_.out_channels, shape_.in_channels};
    float* scratch = operands.scratch;
    const auto in = take(scratch, tiles.size(), forward ? weight.columns : weight.rows);
    const auto out = take(scratch, tiles.size(), forward ? weight.rows : weight.columns);
    spread<kSpan, Scheme::input>(operands.first, in.columns, tiles, in);
    multiply(in.factor(), weight.factor(forward), in.columns, product_in(out), scratch);
    float* discarded = out.row(out.rows);
    for (Index row = 0; row < tiles.size(); ++row) {
      const auto pixels =
          pixels_of<kSide>(tiles.begin + row, operands.result, out.columns, discarded);
      transform_square<Scheme::output>(out.columns, out.template square<kSpan, const float>(row),
                                       pixels);
    }
  }

  void weight_gradient(Range filters, Range channels, const LaneOperands& operands) const {
    float* after_sums = operands.scratch;
    const auto sums = take(after_sums, filters.size(), channels.size());
    for (Index block = 0; block < blocks_; ++block) {
      const Range tiles = even_part(tiles_, blocks_, block);
      float* scratch = after_sums;
      const auto in = take(scratch, tiles.size(), sums.columns);
      const auto gradient = take(scratch, tiles.size(), sums.rows);
      spread<kSpan, Scheme::input>(operands.first + channels.begin, shape_.in_channels, tiles, in);
      spread<kSide, Scheme::gradient>(operands.second + filters.begin, shape_.out_channels, tiles,
                                      gradient);
      multiply(gradient.factor(true), in.factor(), tiles.size(), product_in(sums, block > 0),
               scratch);
    }
    const Index depth = shape_.in_channels;
    for (Index row = 0; row < sums.rows; ++row) {
      float* taps = operands.result + (filters.begin + row) * 9 * depth + channels.begin;
      transform_square<Scheme::taps>(sums.columns, sums.template square<kSpan, const float>(row),
                                     Square<float, 3>::evenly(taps, depth));
    }
  }

  ConvPass pass_;
  ConvShape shape_;
  Index tiles_;
  Index blocks_;
  /// The pieces of a weight's gradient are rectangles of the weight.
  Index filter_parts_;
  Index channel_parts_;
  std::vector<float> zeros_;
};

bool suits_large_tiles(const ConvShape& shape) {
  // Smaller maps take little time, so they keep the smaller error.
  constexpr Index kFewestValues = Index{1} << 14;
  // Fewer tiles do not repay the traffic of the larger weight.
  constexpr Index kFewestTiles = 32;
  const Index channels = std::min(shape.in_channels, shape.out_channels);
  // Tiles that hang over the edges are wasted. It takes a third of the tiles to gain a quarter.
  return shape.height * shape.width * channels >= kFewestValues &&
         tiles_in(shape, 4) >= kFewestTiles && 3 * tiles_in(shape, 4) <= tiles_in(shape, 2);
}

}  // namespace

std::unique_ptr<Method> winograd_method(ConvPass pass, const ConvShape& shape) {
  // Below these, the transforms cost more than they save.
  constexpr Index kFewestChannels = 32;
  constexpr Index kFewestTiles = 8;
  const bool fits = shape.kernel_height == 3 && shape.kernel_width == 3 && shape.stride == 1 &&
                    shape.padding == 1 && shape.groups == 1 && shape.in_channels % kWide == 0 &&
                    shape.out_channels % kWide == 0;
  const bool pays = std::min(shape.in_channels, shape.out_channels) >= kFewestChannels &&
                    shape.samples * (shape.height / 2) * (shape.width / 2) >= kFewestTiles;
  if (!fits || !pays) return nullptr;
  if (suits_large_tiles(shape)) return std::make_unique<Winograd<LargeTiles>>(pass, shape);
  return std::make_unique<Winograd<SmallTiles>>(pass, shape);
}

}  // namespace lockstep::device::cpu
