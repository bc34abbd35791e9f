#pragma once

#include "lockstep/device/kernels/pack.hpp"

#include "device/cuda/kernels/implicit.hpp"

namespace lockstep::device::cuda {

/// A tensor as five axes, and the same with zeros added to each.
struct Padding {
  Array<int, 5> plain;
  Array<int, 5> padded;
  /// The zeros that come first on the axis before the last. All others come last.
  int shift = 0;

  bool needed() const;
};

/// How a convolution gets the channels that tensor cores can load, in multiples of 8.
///
/// An image's colours become 4 channels where the stride is even, and each two neighbouring pixels
/// then count as one of 8. That nearly halves a stem's products.
struct PaddedConvolution {
  explicit PaddedConvolution(const ConvProblem& problem);

  ImplicitShape shape;
  /// In ConvPass's order, for all lanes; a weight gradient's result is that of one.
  Padding first;
  Padding second;
  Padding result;
};

/// `kernel`, which is for the padded shape, between the copies that it needs. A weight gradient has
/// `results` results.
SharedKernel with_padding(const ConvProblem& problem, const PaddedConvolution& padded,
                          Index results, SharedKernel kernel);

}  // namespace lockstep::device::cuda
