#include <algorithm>

#include "lockstep/device/kernels/pack.hpp"

#include "device/cpu/matrix_product.hpp"
#include "device/cpu/method.hpp"

namespace lockstep::device::cpu {
namespace {

/// The forward pass, or the data gradient.
class PixelProducts final : public Method {
 public:
  PixelProducts(const ConvShape& shape, bool forward)
      : forward_(forward),
        in_(forward ? shape.in_channels : shape.out_channels),
        out_(forward ? shape.out_channels : shape.in_channels),
        pixels_(shape.input_size() / shape.in_channels) {}

  std::string name() const override { return "matrix products"; }

  Index pieces() const override {
    // Each piece rearranges the whole weight for itself, which this many make up for.
    constexpr Index kPixels = 1024;
    return std::max<Index>(1, pixels_ / kPixels);
  }

  void run(Index piece, const LaneOperands& operands) const override {
    const Range rows = even_part(pixels_, pieces(), piece);
    multiply({operands.first + rows.begin * in_, in_},
             {operands.second, forward_ ? in_ : out_, forward_}, in_,
             {operands.result + rows.begin * out_, out_, rows.size(), out_});
  }

 private:
  bool forward_;
  Index in_;
  Index out_;
  Index pixels_;
};

/// The weight gradient. A piece is a square of the weight, and takes the pixels a block at a time.
class WeightProducts final : public Method {
 public:
  explicit WeightProducts(const ConvShape& shape)
      : in_(shape.in_channels),
        out_(shape.out_channels),
        pixels_(shape.input_size() / in_),
        across_(ceil_div(in_, kSide)) {}

  std::string name() const override { return "matrix products"; }
  Index pieces() const override { return across_ * ceil_div(out_, kSide); }
  std::size_t scratch_bytes() const override { return 2 * copy_size() * sizeof(float); }

  void run(Index piece, const LaneOperands& operands) const override {
    const Range channels = even_part(in_, across_, piece % across_);
    const Range filters = even_part(out_, pieces() / across_, piece / across_);
    for (Index first = 0; first < pixels_; first += kBlock) {
      const Range pixels{first, std::min(pixels_, first + kBlock)};
      Factor gradient = block_of(operands.second, out_, pixels, filters, operands.scratch);
      gradient.transposed = true;
      multiply(gradient,
               block_of(operands.first, in_, pixels, channels, operands.scratch + copy_size()),
               pixels.size(),
               {operands.result + filters.begin * in_ + channels.begin, in_, filters.size(),
                channels.size(), first > 0});
    }
  }

 private:
  static constexpr Index kSide = 512;
  static constexpr Index kBlock = 256;

  Index copy_size() const { return std::min(kBlock, pixels_) * padded_stride(kSide); }

  /// oneDNN reads these factors where they lie, so a wide one is copied first.
  static Factor block_of(const float* matrix, Index width, Range rows, Range columns, float* copy) {
    const float* corner = matrix + rows.begin * width + columns.begin;
    if (width < kSide) return {corner, width};
    const Index stride = padded_stride(kSide);
    for (Index row = 0; row < rows.size(); ++row) {
      std::copy_n(corner + row * width, columns.size(), copy + row * stride);
    }
    return {copy, stride};
  }

  Index in_;
  Index out_;
  Index pixels_;
  /// Pieces in a row of the weight.
  Index across_;
};

}  // namespace

std::unique_ptr<Method> product_method(ConvPass pass, const ConvShape& shape) {
  // With whole packs, a lane's operands are aligned alike wherever it lies on its rank.
  constexpr Index kPack = Index{2} * kWide;
  if (!shape.pointwise() || shape.in_channels % kPack != 0 || shape.out_channels % kPack != 0) {
    return nullptr;
  }
  if (pass == ConvPass::weight_gradient) return std::make_unique<WeightProducts>(shape);
  return std::make_unique<PixelProducts>(shape, pass == ConvPass::forward);
}

}  // namespace lockstep::device::cpu
