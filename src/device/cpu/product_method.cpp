#include <algorithm>

#include "lockstep/device/kernels/pack.hpp"

#include "device/cpu/matrix_product.hpp"
#include "device/cpu/method.hpp"

namespace lockstep::device::cpu {
namespace {

/// This many rows stay in the cache between their copy and their product.
constexpr Index kGatheredPixels = 256;

Index taps_of(const ConvShape& shape) {
  return shape.kernel_height * shape.kernel_width;
}

Index output_pixels(const ConvShape& shape) {
  return shape.output_size() / shape.out_channels;
}

/// The input pixel under one tap of an output pixel's window; negative in the padding.
Index pixel_under(const ConvShape& shape, Index tap, Index pixel) {
  const Index line = pixel / shape.out_width();
  const Index y =
      line % shape.out_height() * shape.stride + tap / shape.kernel_width - shape.padding;
  const Index x =
      pixel % shape.out_width() * shape.stride + tap % shape.kernel_width - shape.padding;
  if (y < 0 || y >= shape.height || x < 0 || x >= shape.width) return -1;
  return (line / shape.out_height() * shape.height + y) * shape.width + x;
}

/// The input under one tap of the kernel, with a row for each of some output pixels. Unless the
/// convolution is pointwise, it is gathered in `copy`.
Factor under_tap(const ConvShape& shape, const float* input, Index tap, Range pixels,
                 Range channels, float* copy) {
  input += channels.begin;
  if (shape.pointwise()) return {input + pixels.begin * shape.in_channels, shape.in_channels};
  const Index stride = padded_stride(channels.size());
  for (Index pixel = pixels.begin; pixel < pixels.end; ++pixel) {
    const Index source = pixel_under(shape, tap, pixel);
    float* row = copy + (pixel - pixels.begin) * stride;
    if (source < 0) {
      std::fill_n(row, channels.size(), 0.0F);
    } else {
      std::copy_n(input + source * shape.in_channels, channels.size(), row);
    }
  }
  return {copy, stride};
}

/// The forward pass, or a pointwise data gradient. A piece is a run of output pixels.
class PixelProducts final : public Method {
 public:
  PixelProducts(const ConvShape& shape, bool forward)
      : shape_(shape), forward_(forward), pixels_(output_pixels(shape)) {}

  std::string name() const override { return "matrix products"; }

  Index pieces() const override {
    // Each piece rearranges the whole weight for itself, which this many make up for.
    constexpr Index kPixels = 1024;
    return std::max<Index>(1, pixels_ / (shape_.pointwise() ? kPixels : kGatheredPixels));
  }

  std::size_t scratch_bytes() const override {
    const Index rows = ceil_div(pixels_, pieces());
    return (gathered_size() + product_scratch(rows, shape_.out_channels, shape_.in_channels)) *
           sizeof(float);
  }

  void run(Index piece, const LaneOperands& operands) const override {
    const Range rows = even_part(pixels_, pieces(), piece);
    const Index in = shape_.in_channels;
    const Index out = shape_.out_channels;
    float* scratch = operands.scratch + gathered_size();
    if (!forward_) {
      return multiply({operands.first + rows.begin * out, out}, {operands.second, in}, out,
                      {operands.result + rows.begin * in, in, rows.size(), in}, scratch);
    }
    const Index taps = taps_of(shape_);
    for (Index tap = 0; tap < taps; ++tap) {
      multiply(under_tap(shape_, operands.first, tap, rows, {0, in}, operands.scratch),
               {operands.second + tap * in, taps * in, true}, in,
               {operands.result + rows.begin * out, out, rows.size(), out, tap > 0}, scratch);
    }
  }

 private:
  Index gathered_size() const {
    return shape_.pointwise() ? 0 : ceil_div(pixels_, pieces()) * padded_stride(shape_.in_channels);
  }

  ConvShape shape_;
  bool forward_;
  Index pixels_;
};

/// A data gradient that is not pointwise. Each tap's product is added to the pixels under it, so a
/// piece is a run of whole samples.
class ScatteredProducts final : public Method {
 public:
  explicit ScatteredProducts(const ConvShape& shape) : shape_(shape) {}

  std::string name() const override { return "matrix products"; }

  Index pieces() const override {
    return std::clamp<Index>(output_pixels(shape_) / kGatheredPixels, 1, shape_.samples);
  }

  std::size_t scratch_bytes() const override {
    return (kProductScratch + kGatheredPixels * padded_stride(shape_.in_channels)) * sizeof(float);
  }

  void run(Index piece, const LaneOperands& operands) const override {
    const Range samples = even_part(shape_.samples, pieces(), piece);
    const Index image = shape_.input_size() / shape_.samples;
    std::fill_n(operands.result + samples.begin * image, samples.size() * image, 0.0F);
    const Index each = shape_.out_height() * shape_.out_width();
    const Index end = samples.end * each;
    for (Index first = samples.begin * each; first < end; first += kGatheredPixels) {
      for (Index tap = 0; tap < taps_of(shape_); ++tap) {
        add_tap(tap, {first, std::min(end, first + kGatheredPixels)}, operands);
      }
    }
  }

 private:
  void add_tap(Index tap, Range pixels, const LaneOperands& operands) const {
    const Index in = shape_.in_channels;
    const Index out = shape_.out_channels;
    const Product product{operands.scratch + kProductScratch, padded_stride(in), pixels.size(), in};
    multiply({operands.first + pixels.begin * out, out},
             {operands.second + tap * in, taps_of(shape_) * in}, out, product, operands.scratch);
    for (Index row = 0; row < pixels.size(); ++row) {
      const Index pixel = pixel_under(shape_, tap, pixels.begin + row);
      if (pixel < 0) continue;
      float* target = operands.result + pixel * in;
      const float* term = product.values + row * product.stride;
      for (Index c = 0; c < in; c += kWide) {
        store(target + c, load<kWide>(target + c) + load<kWide>(term + c));
      }
    }
  }

  ConvShape shape_;
};

/// The weight gradient. A piece is a square of one tap's weights.
class WeightProducts final : public Method {
 public:
  explicit WeightProducts(const ConvShape& shape)
      : shape_(shape),
        across_(ceil_div(shape.in_channels, kLargestSide)),
        down_(ceil_div(shape.out_channels, kLargestSide)) {}

  std::string name() const override { return "matrix products"; }
  Index pieces() const override { return taps_of(shape_) * across_ * down_; }

  std::size_t scratch_bytes() const override {
    return (gathered_size() +
            product_scratch(shape_.out_channels, shape_.in_channels, output_pixels(shape_))) *
           sizeof(float);
  }

  void run(Index piece, const LaneOperands& operands) const override {
    const Index in = shape_.in_channels;
    const Index out = shape_.out_channels;
    const Index taps = taps_of(shape_);
    const Index tap = piece % taps;
    const Range channels = even_part(in, across_, piece / taps % across_);
    const Range filters = even_part(out, down_, piece / taps / across_);
    float* square = operands.result + (filters.begin * taps + tap) * in + channels.begin;
    const Index all = output_pixels(shape_);
    const Index at_once = shape_.pointwise() ? all : kGatheredPixels;
    for (Index first = 0; first < all; first += at_once) {
      const Range pixels{first, std::min(all, first + at_once)};
      multiply({operands.second + first * out + filters.begin, out, true},
               under_tap(shape_, operands.first, tap, pixels, channels, operands.scratch),
               pixels.size(), {square, taps * in, filters.size(), channels.size(), first > 0},
               operands.scratch + gathered_size());
    }
  }

 private:
  Index gathered_size() const {
    return shape_.pointwise() ? 0 : kGatheredPixels * padded_stride(kLargestSide);
  }

  ConvShape shape_;
  /// In squares.
  Index across_;
  Index down_;
};

}  // namespace

std::unique_ptr<Method> product_method(ConvPass pass, const ConvShape& shape) {
  // With whole packs, a lane's operands are aligned alike wherever it lies on its rank.
  constexpr Index kPack = Index{2} * kWide;
  if (shape.groups != 1 || shape.in_channels % kPack != 0 || shape.out_channels % kPack != 0) {
    return nullptr;
  }
  // Gathering pays only for large products.
  const bool gathers =
      output_pixels(shape) >= 512 && shape.in_channels >= 64 && shape.out_channels >= 128;
  if (!shape.pointwise() && !gathers) return nullptr;
  if (pass == ConvPass::weight_gradient) return std::make_unique<WeightProducts>(shape);
  if (pass == ConvPass::data_gradient && !shape.pointwise()) {
    return std::make_unique<ScatteredProducts>(shape);
  }
  return std::make_unique<PixelProducts>(shape, pass == ConvPass::forward);
}

}  // namespace lockstep::device::cpu
