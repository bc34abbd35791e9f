#include "device/kernels/direct_convolution.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/device/kernels/map.hpp"

#include "device/kernels/slices.hpp"

namespace lockstep::device {
namespace {

/// A shape with what follows from it, and where its tensors keep their elements.
struct Geometry : ConvShape {
  explicit Geometry(const ConvShape& shape)
      : ConvShape(shape),
        rows_out(shape.out_height()),
        columns_out(shape.out_width()),
        group_in(shape.in_channels / shape.groups),
        group_out(shape.out_channels / shape.groups) {}

  Index rows_out;
  Index columns_out;
  Index group_in;
  Index group_out;

  /// The input pixel under tap `tap` of output pixel `pixel`, or -1 in the padding.
  LOCKSTEP_HD Index pixel_under(Index pixel, Index tap) const {
    const Index y = pixel / columns_out % rows_out * stride - padding + tap / kernel_width;
    const Index x = pixel % columns_out * stride - padding + tap % kernel_width;
    if (y < 0 || y >= height || x < 0 || x >= width) return -1;
    return (pixel / (rows_out * columns_out) * height + y) * width + x;
  }

  /// The output pixel whose tap `tap` lies over input pixel `pixel`, or -1 if there is none.
  LOCKSTEP_HD Index pixel_over(Index pixel, Index tap) const {
    const Index y = pixel / width % height + padding - tap / kernel_width;
    const Index x = pixel % width + padding - tap % kernel_width;
    if (y < 0 || x < 0 || y % stride != 0 || x % stride != 0) return -1;
    if (y / stride >= rows_out || x / stride >= columns_out) return -1;
    return (pixel / (height * width) * rows_out + y / stride) * columns_out + x / stride;
  }

  LOCKSTEP_HD Index taps() const { return kernel_height * kernel_width; }
};

template <class T>
LOCKSTEP_HD float add_products(float sum, const T* a, const T* b, Index b_stride, Index count) {
  for (Index i = 0; i < count; ++i) sum = fmaf(to_float(a[i]), to_float(b[i * b_stride]), sum);
  return sum;
}

template <class T>
struct Forward {
  Geometry shape;
  const T* input;
  const T* weight;
  T* output;

  LOCKSTEP_HD void operator()(Index i) const {
    const Index channel = i % shape.out_channels;
    const T* group = input + channel / shape.group_out * shape.group_in;
    float sum = 0;
    for (Index tap = 0; tap < shape.taps(); ++tap) {
      const Index pixel = shape.pixel_under(i / shape.out_channels, tap);
      if (pixel < 0) continue;
      sum =
          add_products(sum, group + pixel * shape.in_channels,
                       weight + (channel * shape.taps() + tap) * shape.group_in, 1, shape.group_in);
    }
    output[i] = from_float<T>(sum);
  }
};

template <class T>
struct DataGradient {
  Geometry shape;
  const T* gradient;
  const T* weight;
  T* result;

  LOCKSTEP_HD void operator()(Index i) const {
    const Index channel = i % shape.in_channels;
    const Index first_out = channel / shape.group_in * shape.group_out;
    const Index window = shape.taps() * shape.group_in;
    const T* column = weight + first_out * window + channel % shape.group_in;
    float sum = 0;
    for (Index tap = 0; tap < shape.taps(); ++tap) {
      const Index pixel = shape.pixel_over(i / shape.in_channels, tap);
      if (pixel < 0) continue;
      sum = add_products(sum, gradient + pixel * shape.out_channels + first_out,
                         column + tap * shape.group_in, window, shape.group_out);
    }
    result[i] = from_float<T>(sum);
  }
};

/// Writes [lane, slice, weight]. Slice s of a lane has every `count`-th pixel from s on.
template <class T>
struct WeightGradient {
  Geometry shape;
  Index count;
  const T* input;
  const T* gradient;
  float* slices;

  LOCKSTEP_HD void operator()(Index i) const {
    const Index window = shape.taps() * shape.group_in;
    const Index out = i / window % shape.out_channels;
    const Index in = out / shape.group_out * shape.group_in + i % shape.group_in;
    const Index tap = i % window / shape.group_in;
    const Index slice = i / (shape.out_channels * window);
    const Index pixels = shape.samples * shape.rows_out * shape.columns_out;
    const Index begin = slice / count * pixels;
    float sum = 0;
    for (Index p = begin + slice % count; p < begin + pixels; p += count) {
      const Index pixel = shape.pixel_under(p, tap);
      if (pixel < 0) continue;
      sum = fmaf(to_float(input[pixel * shape.in_channels + in]),
                 to_float(gradient[p * shape.out_channels + out]), sum);
    }
    slices[i] = sum;
  }
};

/// Enough slices to occupy a GPU when the weights are few, as in a depthwise convolution.
Index slices_of(const ConvShape& shape) {
  constexpr Index kThreadsWanted = 131072;
  constexpr Index kFewestPixels = 64;
  return std::clamp<Index>(kThreadsWanted / shape.weight_size(), 1,
                           ceil_div(shape.output_pixels(), kFewestPixels));
}

class DirectConvolution final : public ConvKernel {
 public:
  explicit DirectConvolution(const ConvProblem& problem)
      : problem_(problem), slices_(slices_of(problem.shape)) {}

  std::size_t workspace_bytes() const override {
    return problem_.pass == ConvPass::weight_gradient ? slice_floats() * sizeof(float) : 0;
  }
  std::string describe() const override { return "direct sums"; }

  void run(const Queue& queue, const ConvOperands& operands) const override {
    with_activation_type(problem_.dtype, [&]<class T>(T) { this->run_as<T>(queue, operands); });
  }

 private:
  Index slice_floats() const { return problem_.lanes * slices_ * problem_.shape.weight_size(); }

  template <class T>
  void run_as(const Queue& queue, const ConvOperands& operands) const {
    const Geometry shape(problem_.shape);
    const auto* first = static_cast<const T*>(operands.first);
    const auto* second = static_cast<const T*>(operands.second);
    if (problem_.pass == ConvPass::forward) {
      for_each(queue, problem_.lanes * shape.output_size(),
               Forward<T>{shape, first, second, static_cast<T*>(operands.result)});
    } else if (problem_.pass == ConvPass::data_gradient) {
      for_each(queue, problem_.lanes * shape.input_size(),
               DataGradient<T>{shape, first, second, static_cast<T*>(operands.result)});
    } else {
      auto* slices = static_cast<float*>(operands.workspace);
      for_each(queue, slice_floats(), WeightGradient<T>{shape, slices_, first, second, slices});
      add_slices(queue, problem_.lanes, slices_, shape.weight_size(), slices,
                 static_cast<float*>(operands.result));
    }
  }

  ConvProblem problem_;
  Index slices_;
};

}  // namespace

std::unique_ptr<ConvKernel> direct_convolution(const ConvProblem& problem) {
  return std::make_unique<DirectConvolution>(problem);
}

}  // namespace lockstep::device
