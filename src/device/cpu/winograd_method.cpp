#include <algorithm>
#include <array>
#include <vector>

#include "lockstep/device/kernels/pack.hpp"

#include "device/cpu/matrix_product.hpp"
#include "device/cpu/method.hpp"

// A 2x2 tile of the output is A' [(G g G') * (B' d B)] A, for the filter g and the 4x4 pixels d
// around the tile (Lavin and Gray, 2015). Summed over channels, each of the 16 places in the
// bracket is a matrix product. The transforms have no factor but 1/2, so the error is no greater
// than that of direct sums. The places are taken a row of four at a time, to stay in the cache.
namespace lockstep::device::cpu {
namespace {

using Vector = Pack<kWide>::Register;
constexpr int kPlaces = 4;
constexpr Index kTilesInBlock = 256;
constexpr Index kFiltersInPiece = 256;

/// Row i of B' is the pixel row `first`, plus `sign` times the row `second`.
struct Pair {
  int first;
  int second;
  float sign;
};
constexpr std::array<Pair, kPlaces> kB{{{0, 2, -1}, {1, 2, 1}, {2, 1, -1}, {1, 3, -1}}};
constexpr std::array<std::array<float, 2>, kPlaces> kA{{{1, 0}, {1, 1}, {1, -1}, {0, -1}}};
constexpr std::array<std::array<float, 3>, kPlaces> kG{
    {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}};

const Vector& at(const float* address) {
  return *reinterpret_cast<const Vector*>(address);
}
// NOLINTNEXTLINE(readability-non-const-parameter): it is written through the result.
Vector& at(float* address) {
  return *reinterpret_cast<Vector*>(address);
}

/// A matrix for each place. A spare row keeps them out of step in the cache.
template <class Float>
struct Matrices {
  Float* values;
  Index rows;
  Index columns;

  static Index size(Index rows, Index columns) { return (rows + 1) * padded_stride(columns); }
  Index stride() const { return padded_stride(columns); }
  Float* row(Index place, Index row = 0) const {
    return values + place * size(rows, columns) + row * stride();
  }
  Float* end() const { return row(kPlaces); }
};

class Winograd final : public Method {
 public:
  Winograd(ConvPass pass, const ConvShape& shape)
      : pass_(pass),
        shape_(shape),
        across_(ceil_div(shape.width, 2)),
        down_(ceil_div(shape.height, 2)),
        tiles_(shape.samples * down_ * across_),
        blocks_(ceil_div(tiles_, kTilesInBlock)),
        zeros_(std::max(shape.in_channels, shape.out_channels)) {}

  std::string name() const override { return "Winograd"; }

  Index pieces() const override {
    return of_weight() ? ceil_div(shape_.out_channels, kFiltersInPiece) : blocks_;
  }

  std::size_t scratch_bytes() const override {
    const Index rows = ceil_div(tiles_, blocks_);
    const Index filters = of_weight() ? filters_of(0).size() : shape_.out_channels;
    const Index sums = of_weight() ? Matrices<float>::size(filters, shape_.in_channels) : 0;
    return kPlaces * sizeof(float) *
           (Matrices<float>::size(rows, shape_.in_channels) + Matrices<float>::size(rows, filters) +
            sums);
  }

  void run(Index piece, const LaneOperands& operands) const override {
    if (of_weight()) return weight_gradient(filters_of(piece), operands);
    convolve(even_part(tiles_, blocks_, piece), operands);
  }

  Index packed_weight_size() const override {
    const Index place = Matrices<float>::size(shape_.out_channels, shape_.in_channels);
    return of_weight() ? 0 : place * kPlaces * kPlaces;
  }

  // G g G'. The data gradient is a convolution with the filter turned half round.
  void repack(const Queue& queue, const float* source, float* target) const override {
    const Index channels = shape_.in_channels;
    const Matrices<float> packed{target, shape_.out_channels, channels};
    const bool turned = pass_ == ConvPass::data_gradient;
#pragma omp parallel for num_threads(queue.threads)
    for (Index filter = 0; filter < shape_.out_channels; ++filter) {
      for (int i = 0; i < kPlaces; ++i) {
        const auto [top, middle, bottom] = kG.at(i);
        for (Index c = 0; c < channels; c += kWide) {
          const auto tap = [&](int t) {
            return at(source + (filter * 9 + (turned ? 8 - t : t)) * channels + c);
          };
          const Vector left = top * tap(0) + bottom * tap(6) + middle * tap(3);
          const Vector centre = top * tap(1) + bottom * tap(7) + middle * tap(4);
          const Vector right = top * tap(2) + bottom * tap(8) + middle * tap(5);
          at(packed.row(kPlaces * i + 0, filter) + c) = left;
          at(packed.row(kPlaces * i + 1, filter) + c) = 0.5F * (left + right + centre);
          at(packed.row(kPlaces * i + 2, filter) + c) = 0.5F * (left + right - centre);
          at(packed.row(kPlaces * i + 3, filter) + c) = right;
        }
      }
    }
  }

 private:
  bool of_weight() const { return pass_ == ConvPass::weight_gradient; }

  Range filters_of(Index piece) const {
    const Range packs = even_part(shape_.out_channels / kWide, pieces(), piece);
    return {packs.begin * kWide, packs.end * kWide};
  }

  /// A tile's first pixel.
  struct Corner {
    Index sample;
    Index y;
    Index x;
  };

  Corner corner_of(Index tile) const {
    return {tile / (down_ * across_), tile / across_ % down_ * 2, tile % across_ * 2};
  }

  /// The pixel's number in the lane; negative outside the image.
  Index pixel(const Corner& corner, Index down, Index right) const {
    const Index y = corner.y + down;
    const Index x = corner.x + right;
    if (y < 0 || y >= shape_.height || x < 0 || x >= shape_.width) return -1;
    return (corner.sample * shape_.height + y) * shape_.width + x;
  }

  const float* or_zeros(const float* images, Index channels, Index pixel) const {
    return pixel < 0 ? zeros_.data() : images + pixel * channels;
  }

  /// Row i of B' d B.
  void spread_input(const float* images, Range tiles, int i, const Matrices<float>& out) const {
    const auto [first, second, sign] = kB.at(i);
    const Index channels = out.columns;
    for (Index tile = 0; tile < tiles.size(); ++tile) {
      const Corner corner = corner_of(tiles.begin + tile);
      std::array<const float*, kPlaces> a{};
      std::array<const float*, kPlaces> b{};
      for (int j = 0; j < kPlaces; ++j) {
        a[j] = or_zeros(images, channels, pixel(corner, first - 1, j - 1));
        b[j] = or_zeros(images, channels, pixel(corner, second - 1, j - 1));
      }
      const std::array to{out.row(0, tile), out.row(1, tile), out.row(2, tile), out.row(3, tile)};
      for (Index c = 0; c < channels; c += kWide) {
        const Vector d0 = at(a[0] + c) + sign * at(b[0] + c);
        const Vector d1 = at(a[1] + c) + sign * at(b[1] + c);
        const Vector d2 = at(a[2] + c) + sign * at(b[2] + c);
        const Vector d3 = at(a[3] + c) + sign * at(b[3] + c);
        at(to[0] + c) = d0 - d2;
        at(to[1] + c) = d1 + d2;
        at(to[2] + c) = d2 - d1;
        at(to[3] + c) = d1 - d3;
      }
    }
  }

  /// Adds what row i of the bracket gives to the output. A row of pixels starts with its first
  /// term.
  void collect_output(const Matrices<float>& in, Range tiles, int i, float* images) const {
    const Index channels = in.columns;
    for (Index tile = 0; tile < tiles.size(); ++tile) {
      const Corner corner = corner_of(tiles.begin + tile);
      for (int k = 0; k < 4; ++k) {
        const int down = k / 2;
        const int right = k % 2;
        const float factor = kA.at(i)[down];
        const Index target = pixel(corner, down, right);
        if (factor == 0 || target < 0) continue;
        float* out = images + target * channels;
        const float* before = i == down ? zeros_.data() : out;
        const std::array from{in.row(right, tile), in.row(right + 1, tile),
                              in.row(right + 2, tile)};
        const float sign = right == 0 ? 1 : -1;
        for (Index c = 0; c < channels; c += kWide) {
          const Vector term = at(from[0] + c) + sign * (at(from[1] + c) + at(from[2] + c));
          at(out + c) = at(before + c) + factor * term;
        }
      }
    }
  }

  void convolve(Range tiles, const LaneOperands& operands) const {
    const bool forward = pass_ == ConvPass::forward;
    const Matrices<const float> weight{operands.second, shape_.out_channels, shape_.in_channels};
    const Matrices<float> in{operands.scratch, tiles.size(),
                             forward ? weight.columns : weight.rows};
    const Matrices<float> out{in.end(), tiles.size(), forward ? weight.rows : weight.columns};
    for (int i = 0; i < kPlaces; ++i) {
      spread_input(operands.first, tiles, i, in);
      for (int j = 0; j < kPlaces; ++j) {
        multiply({in.row(j), in.stride()}, {weight.row(kPlaces * i + j), weight.stride(), forward},
                 in.columns, {out.row(j), out.stride(), out.rows, out.columns});
      }
      collect_output(out, tiles, i, operands.result);
    }
  }

  /// Row i of A dy A', for the channels from `gradient` on.
  void spread_gradient(const float* gradient, Range tiles, int i,
                       const Matrices<float>& out) const {
    const auto [top, bottom] = kA.at(i);
    for (Index tile = 0; tile < tiles.size(); ++tile) {
      const Corner corner = corner_of(tiles.begin + tile);
      std::array<const float*, 4> from{};
      for (int k = 0; k < 4; ++k) {
        from[k] = or_zeros(gradient, shape_.out_channels, pixel(corner, k / 2, k % 2));
      }
      const std::array to{out.row(0, tile), out.row(1, tile), out.row(2, tile), out.row(3, tile)};
      for (Index c = 0; c < out.columns; c += kWide) {
        const Vector left = top * at(from[0] + c) + bottom * at(from[2] + c);
        const Vector right = top * at(from[1] + c) + bottom * at(from[3] + c);
        at(to[0] + c) = left;
        at(to[1] + c) = left + right;
        at(to[2] + c) = left - right;
        at(to[3] + c) = -right;
      }
    }
  }

  /// Adds what row i of the sums s gives to G' s G. A row of taps starts with its first term.
  static void collect_filters(const Matrices<float>& sums, int i, float* filters) {
    const Index channels = sums.columns;
    for (Index filter = 0; filter < sums.rows; ++filter) {
      for (int row = 0; row < 3; ++row) {
        const float factor = kG.at(i)[row];
        if (factor == 0) continue;
        const bool starts = i == std::min(row, 1);
        float* taps = filters + (filter * 3 + row) * 3 * channels;
        for (Index c = 0; c < channels; c += kWide) {
          const auto sum = [&](int j) { return at(sums.row(j, filter) + c); };
          const auto add = [&](int column, Vector term) {
            Vector& tap = at(taps + column * channels + c);
            tap = starts ? factor * term : tap + factor * term;
          };
          const Vector shared = 0.5F * (sum(1) + sum(2));
          const Vector centre = 0.5F * (sum(1) - sum(2));
          add(0, sum(0) + shared);
          add(1, centre);
          add(2, sum(3) + shared);
        }
      }
    }
  }

  void weight_gradient(Range filters, const LaneOperands& operands) const {
    const Matrices<float> sums{operands.scratch, filters.size(), shape_.in_channels};
    for (int i = 0; i < kPlaces; ++i) {
      for (Index block = 0; block < blocks_; ++block) {
        const Range tiles = even_part(tiles_, blocks_, block);
        const Matrices<float> in{sums.end(), tiles.size(), sums.columns};
        const Matrices<float> gradient{in.end(), tiles.size(), sums.rows};
        spread_input(operands.first, tiles, i, in);
        spread_gradient(operands.second + filters.begin, tiles, i, gradient);
        for (int j = 0; j < kPlaces; ++j) {
          multiply({gradient.row(j), gradient.stride(), true}, {in.row(j), in.stride()},
                   tiles.size(), {sums.row(j), sums.stride(), sums.rows, sums.columns, block > 0});
        }
      }
      collect_filters(sums, i, operands.result + filters.begin * 9 * sums.columns);
    }
  }

  ConvPass pass_;
  ConvShape shape_;
  /// In tiles.
  Index across_;
  Index down_;
  Index tiles_;
  Index blocks_;
  std::vector<float> zeros_;
};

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
  return fits && pays ? std::make_unique<Winograd>(pass, shape) : nullptr;
}

}  // namespace lockstep::device::cpu
