#pragma once

#include <array>

#include "simgpu/api/matrix.hpp"

namespace simgpu {

/// Dense and NHWC. For a weight, `count` is the output channels.
struct Tensor {
  Index id;
  Format format;
  Index count, channels, height, width;
  Index alignment;

  Index size() const { return count * channels * height * width; }
};

enum class Pass { forward, weight_gradient, data_gradient };

/// A cross-correlation. Pairs give the height first.
struct Convolution {
  Pass pass;
  Tensor x, w, y;
  std::array<Index, 2> padding, stride, dilation;

  Index groups() const { return x.channels / w.channels; }
  const Tensor& result() const {
    if (pass == Pass::forward) return y;
    return pass == Pass::data_gradient ? x : w;
  }
  /// Of the product that a group comes down to.
  Index rows() const;
  Index depth() const;
};

struct ConvolutionOrder {
  SumOrder sum;
  /// Whether a sum takes the window for each channel, rather than the channels for each tap.
  bool taps_inside = false;
};

/// `pointers` are those of x, w and y.
void convolve(const Convolution& c, const ConvolutionOrder& order, std::array<void*, 3> pointers,
              Footprint& footprint);

}  // namespace simgpu
