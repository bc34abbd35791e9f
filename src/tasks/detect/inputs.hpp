#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lockstep/data/annotation.hpp"
#include "lockstep/data/feed.hpp"
#include "lockstep/data/resample.hpp"
#include "lockstep/nn/prepare_images.hpp"

namespace lockstep::tasks::detect {

/// An object to train on, in fractions of its image.
struct Truth {
  double left = 0;
  double top = 0;
  double right = 0;
  double bottom = 0;
  std::int32_t label = 0;
  /// Below 1 after mixup.
  double weight = 1;
};

/// Clipped to the image; without empty boxes, crowds, and objects marked `ignore`.
std::vector<Truth> truths_of(const data::Annotation& annotation);

/// The fields of a training sample. Truths come first in their rows; padding has the label -1, and
/// zeros otherwise.
///
///     "pixels"   u8  [height, width, 3]  RGB
///     "augmentations"    i32 [8]                 a data::DeviceAugmentation
///     "boxes"    f32 [capacity, 4]       centre x, centre y, width, height, as fractions
///     "labels"   i32 [capacity]
///     "weights"  f32 [capacity]
std::vector<data::Field> sample_fields(data::ImageSize size, Index capacity);

std::span<std::uint8_t> pixels_of(data::SampleBytes out);
/// Writes every field but the pixels. Truths beyond the capacity are left out.
void write_truths(std::span<const Truth> truths, data::SampleBytes out);

/// The truths of `sample_fields` in a graph, each with the batch as its first dimension.
struct TruthInputs {
  graph::Value boxes;
  graph::Value labels;
  graph::Value weights;
};

TruthInputs truth_inputs(graph::Graph& graph, Index capacity);
/// Declares "pixels" and "augmentations", and gives the normalised images.
graph::Value image_input(graph::Graph& graph, data::ImageSize size,
                         const nn::PixelStatistics& statistics);

}  // namespace lockstep::tasks::detect
