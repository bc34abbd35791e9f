#pragma once

#include "lockstep/device/convolution.hpp"

namespace lockstep::device {

/// Output pixels in one lane.
inline Index patch_rows(const ConvShape& shape) {
  return shape.samples * shape.out_height() * shape.out_width();
}

/// The weights of one output channel.
inline Index window_size(const ConvShape& shape) {
  return shape.weight_size() / shape.out_channels;
}

/// The window, with zeros up to a width that tensor cores can load.
Index patch_columns(const ConvShape& shape);

/// The matrix that has a row for each output pixel of each lane, holding the input values under its
/// window in the order of the weights. For convolutions without groups.
void gather_patches(const Queue& queue, const ConvProblem& problem, const void* input,
                    void* patches);

/// [lanes, slices, rows, columns], of which only the first `kept_columns` matter.
struct SliceExtent {
  Index lanes = 1;
  Index slices = 1;
  Index rows = 1;
  Index columns = 1;
  Index kept_columns = 1;
};

/// Adds each lane's slices, first to last, into [lanes, rows, kept_columns].
void add_slices(const Queue& queue, const SliceExtent& extent, const float* slices, float* sums);

}  // namespace lockstep::device
